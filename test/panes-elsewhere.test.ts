import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { withoutEnv } from "../src/background/panes/multiplexers/multiplexer.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { dede, ISOLATED, resultFor, sessionFolder } from "./support/deliveries.ts";
import { createSandbox, inside, type Sandbox, startHerdr, startZellij, until } from "./support/multiplexers.ts";
import { startWorld, type World } from "./support/world.ts";

/** Like Herdr's own extension, it tells of any Pi that finds itself in one of Herdr's panes. */
const HERDR_REPORTER = `import { appendFileSync } from "node:fs";
export default (pi) => pi.on("session_start", () => {
  if (process.env.HERDR_ENV === "1") appendFileSync(process.env.HOME + "/reports", process.env.HERDR_PANE_ID + " ");
});`;

function within(sandbox: Sandbox) {
  onTestFinished(sandbox.stop);
  return inside(sandbox);
}

async function expectPaneToWork(world: World, attach: RegExp, focus: string) {
  const [{ handle, attachCommand }] = (await world.delegate({ id: "far", goal: "first" }, { runtime: "pane" })).results;
  expect(attachCommand).toMatch(attach);
  expect(await resultFor(world, "first")).toMatchObject({ finalText: "Answer to: first" });
  await world.delegate({ id: "far", continueFrom: handle, goal: "second" });
  expect(await resultFor(world, "second")).toMatchObject({ finalText: "Answer to: second", continuationIndex: 1 });
  expect((await world.call("dede_agents", { action: "focus", handle })).text).toContain(focus);

  expect((await world.call("dede_agents", { action: "stop", handle })).text).toBe("far is stopped.");
  const list = await dede(world, "list");
  expect(list).toMatch(/^far .*: closed; pane, 2 finished turns/);
  expect(list).not.toContain("attach");
  await until(() => world.strays().length === 0);
}

test("a pane in Zellij answers, takes a follow-up and is closed by stop", async () => {
  const world = await startWorld({ config: ISOLATED, env: within(await startZellij()) });
  await expectPaneToWork(world, /zellij attach main$/, "is in focus");
});

test("so does one in a detached tmux, under a clock that has moved an hour", async () => {
  const installed = {
    "clock.ts": "const { now } = Date; export default () => { Date.now = () => now() + 3_600_000; }",
  };
  const world = await startWorld({ config: ISOLATED, installed, env: within(createSandbox()) });
  await expectPaneToWork(world, /pi-dede attach -t %/, "No terminal could be moved");
});

test("so does one in Herdr, with no start times as on Windows, and no child passes for the master's pane", async () => {
  const herdr = await startHerdr();
  const asWindows = "--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'win32'})";
  // Only the launcher has the multiplexer's environment.
  await herdr.tmux("set-environment", "-g", "NODE_OPTIONS", asWindows);
  const profiles = { ...ISOLATED.profiles, scout: { additionalArgs: ["-e", "extensions/herdr.ts"] } };
  const child = byGoal({ look: [use("bash", { command: 'echo "in [$HERDR_ENV$HERDR_PANE_ID]"' }), echoTools] });
  const installed = { "herdr.ts": HERDR_REPORTER };
  const world = await startWorld({ config: { profiles }, installed, child, env: within(herdr) });
  await expectPaneToWork(world, /herdr terminal attach term_/, "is in focus");

  expect((await world.delegate({ profile: "scout", goal: "with the extension" })).status).toBe("succeeded");
  expect((await world.delegate({ profile: "worker", goal: "look" }, { runtime: "in-process" })).text).toContain(
    "> in []",
  );
  expect(readFileSync(join(world.sandbox.home, "reports"), "utf8")).toBe("w1:p1 ");
});

test("where there is no env program, a command's variables are given apart", () => {
  expect(withoutEnv(["env", "A=b=c", "pi.exe", "x=y"])).toEqual({ command: ["pi.exe", "x=y"], env: { A: "b=c" } });
  expect(withoutEnv(["node", "x=y"])).toEqual({ command: ["node", "x=y"], env: {} });
});

test("print mode waits for a pane's answer, delivers it once, and leaves only a pane that can be returned to", async () => {
  const env = within(createSandbox());
  const world = await startWorld({ config: ISOLATED, env });
  await world.pi.stop();
  async function print(goal: string, ...args: string[]) {
    world.masterReplies.push(
      use("dede_delegate", { objective: "Test", runtime: "pane", agents: [{ id: "far", goal }] }),
    );
    await runPi(world.sandbox, ["-e", extensionEntry, ...args, "-p", "MASTER"], { env });
    expect(world.masterRequests().at(-1).toolResults[0].text).toContain(`> Answer to: ${goal}`);
  }
  await print("printed");
  const sent = await runPi(world.sandbox, ["-e", extensionEntry, "-c", "-p", "/dede send far more"], { env });
  expect(sent.stdout + sent.stderr).toContain("Answer to: more");
  await print("unsaved", "--no-session");
  await until(() => world.strays().filter(({ command }) => /^pi\b/.test(command)).length === 1);

  await world.start({ args: ["-c"] });
  await world.turn({ text: "Hello." });
  expect(JSON.stringify(world.masterRequests().at(-1).messages).split("> Answer to: printed")).toHaveLength(2);
  expect(await dede(world, "list")).toContain(": idle; pane");
});

test("a script's pane is closed once it has answered, and a follow-up reopens it", async () => {
  const world = await startWorld({ env: within(createSandbox()), args: ["--tools", "+dede_workflow"] });
  const script = `export const meta = { name: "far", description: "In a pane" };
    return [await agent("one", { label: "a", runtime: "pane" }), await agent("two", { continueFrom: "a" })];`;
  expect((await world.call("dede_workflow", { script })).text).toMatch(/Answer to: one.*Answer to: two/s);
  expect(await dede(world, "list")).toContain("closed; pane, 2 finished turns");
});

test("with no multiplexer the lane fails, says what to install and leaves nothing", async () => {
  const world = await startWorld({ config: ISOLATED, env: { PATH: "/nowhere" } });
  const { isError, text } = await world.delegate({ id: "far", goal: "first" }, { runtime: "pane" });
  expect(isError).toBe(true);
  expect(text).toContain("Install tmux or Zellij");
  expect(await dede(world, "list")).toBe("There are no children.");
  expect(readdirSync(await sessionFolder(world))).toEqual(["owner"]);
});
