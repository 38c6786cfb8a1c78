import { readdirSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** An extension that gives the soak what RPC mode lacks. */
export default function probe(pi: ExtensionAPI) {
  pi.registerCommand("soak-reload", { handler: (_, ctx) => ctx.waitForIdle().then(() => ctx.reload()) });
  pi.registerCommand("soak-measure", {
    async handler(_, ctx) {
      setFlagsFromString("--expose-gc");
      // Some objects are let go only by a finalizer that an earlier pass set off.
      for (let pass = 0; pass < 3; pass++)
        await runInNewContext("gc")({ type: "major", execution: "async", flavor: "last-resort" });
      const { heapUsed, external } = process.memoryUsage();
      ctx.ui.notify(JSON.stringify({ heap: heapUsed + external, descriptors: readdirSync("/dev/fd").length }));
    },
  });
}
