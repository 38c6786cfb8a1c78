import { expect, test } from "vitest";
import { dede } from "./support/deliveries.ts";
import { startWorld } from "./support/world.ts";

const CRASH = `import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
const mkdir = fs.mkdirSync;
fs.mkdirSync = (path, options) => (/inbox$/.test(path) ? process.kill(process.pid, "SIGKILL") : mkdir(path, options));
syncBuiltinESMExports();`;

test("a pane whose master was killed before it had a task is not listed", async () => {
  const env = { NODE_OPTIONS: `--import data:text/javascript,${encodeURIComponent(CRASH)}` };
  const world = await startWorld({ env });
  await expect(world.delegate({ goal: "never" }, { runtime: "pane" })).rejects.toThrow("SIGKILL");
  await world.start({ args: ["-c"], env: {} });
  expect(await dede(world, "list")).toBe("There are no children.");
});
