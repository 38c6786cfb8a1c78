import { writeSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { COPIES_VARIABLE, ONLINE_VARIABLE } from "../contract/environment.ts";
import { sessionOf } from "../host/agent-session.ts";
import { messageOf } from "../text/plain.ts";
import type { ServedBrief } from "./brief.ts";
import { declineDialogs } from "./dialogs.ts";
import { adoptHookCopies, loadHookCopies } from "./hook-copies.ts";
import { linkToMaster } from "./link.ts";
import { serveFromMaster } from "./served.ts";

/** Undefined if the master has no use for this process after all. */
function briefing(): Promise<ServedBrief | undefined> {
  return new Promise((resolve) => {
    process.once("message", resolve).once("disconnect", resolve);
    if (!process.connected) resolve(undefined);
  });
}

async function start(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  briefed: Promise<ServedBrief | undefined>,
): Promise<void> {
  const paths: string[] = JSON.parse(process.env[COPIES_VARIABLE] ?? "[]");
  const copies = paths.length > 0 ? await loadHookCopies(paths) : undefined;
  // A process that was started ahead of need waits here. It has no conversation yet, and has written nothing.
  const brief = await briefed;
  if (!brief) process.exit(0);
  const session = sessionOf(ctx);
  session.sessionManager.setSessionFile(brief.sessionFile);
  session.refreshContext();
  // The person's settings file may be half saved just now.
  session.settingsManager.applyOverrides(brief.piSettings);
  Object.assign(session.extensionRunner, { cwd: brief.cwd });
  declineDialogs(pi, ctx.ui);
  if (copies) adoptHookCopies(session, copies, brief);
  await serveFromMaster({ pi, session, cwd: brief.cwd, until: new AbortController().signal }, brief, linkToMaster());
}

/** The first extension of every child process. */
export default function bootstrap(pi: ExtensionAPI): void {
  // `--offline` has spared the child Pi's start-up downloads. Its tools may need the network.
  if (process.env[ONLINE_VARIABLE]) delete process.env.PI_OFFLINE;
  const briefed = briefing();
  pi.on("session_start", (_, ctx) =>
    start(pi, ctx, briefed).catch((error: unknown) => {
      // Pi would log a throw and carry on without the policy.
      writeSync(2, `${messageOf(error)}\n`);
      process.exit(1);
    }),
  );
}
