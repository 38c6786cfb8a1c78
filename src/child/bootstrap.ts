import { once } from "node:events";
import { existsSync, writeSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { FOLDER_VARIABLE, ONLINE_VARIABLE } from "../contract/environment.ts";
import { lazily } from "../host/lazily.ts";
import { messageOf } from "../text/plain.ts";
import { briefFile, readBrief } from "./brief.ts";
import { declineDialogs } from "./dialogs.ts";
import { enforceBrief } from "./policy.ts";

/** The first extension of every child process. */
export default function bootstrap(pi: ExtensionAPI): void {
  const folder = String(process.env[FOLDER_VARIABLE]);
  // `--offline` has spared the child Pi's start-up downloads. Its tools may need the network.
  if (process.env[ONLINE_VARIABLE]) delete process.env.PI_OFFLINE;

  pi.on("session_start", async (_, ctx) => {
    try {
      if (!existsSync(briefFile(folder)))
        void lazily(() => import("./warm-up.ts")).then(({ warmUp }) => warmUp(ctx.model));
      // A child started on a guess waits here, before any other extension has seen the session or written to it.
      await once(process.stdin, "readable");
      if (process.stdin.readableLength === 0) process.exit(0);
      declineDialogs(pi, ctx.ui);
      await enforceBrief(pi, ctx, readBrief(folder), folder);
    } catch (error) {
      // Pi would log a throw and carry on without the policy.
      writeSync(2, `${messageOf(error)}\n`);
      process.exit(1);
    }
  });
}
