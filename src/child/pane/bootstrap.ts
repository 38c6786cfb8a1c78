import { mkdtempSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { PANE_VARIABLE } from "../../contract/environment.ts";
import { startLifeline } from "../../processes/lifeline.ts";
import { PaneFolder } from "../../storage/pane-folder.ts";
import { messageOf } from "../../text/plain.ts";
import { readBrief } from "../brief.ts";
import { enforceBrief } from "../policy.ts";
import { PaneTurns } from "./turns.ts";

async function start(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  const folder = new PaneFolder(String(process.env[PANE_VARIABLE]));
  const pane = folder.read();
  if (!pane) throw new Error(`${folder.path} does not describe a pane.`);
  const scratch = mkdtempSync(join(tmpdir(), "pi-dede-"));
  const lifeline = startLifeline(scratch, 0);
  const session = await enforceBrief(pi, ctx, readBrief(folder.path), scratch);
  const turns = new PaneTurns(pi, session, folder, pane);
  // This event follows every extension's session_start, so the person's guards are up before the first task.
  pi.on("resources_discover", () => void setImmediate(() => turns.watchInbox()));
  pi.on("session_shutdown", async () => {
    await turns.close();
    await lifeline.cut();
  });
}

/** The first extension of a pane's Pi. */
export default function bootstrap(pi: ExtensionAPI): void {
  pi.on("session_start", (_, ctx) =>
    start(pi, ctx).catch((error: unknown) => {
      // Pi would show the error and carry on without the policy.
      writeSync(2, `${messageOf(error)}\n`);
      process.exit(1);
    }),
  );
  const stay = (_: unknown, ctx: ExtensionContext): { cancel: true } => {
    ctx.ui.notify("This pane belongs to one conversation, which its master can continue.", "warning");
    return { cancel: true };
  };
  pi.on("session_before_switch", stay);
  pi.on("session_before_fork", stay);
}
