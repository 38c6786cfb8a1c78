import { readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { use } from "./support/children.ts";
import { dede, ISOLATED, resultFor, sessionFolder } from "./support/deliveries.ts";
import { createSandbox, type Sandbox, startHerdr, startZellij, until } from "./support/multiplexers.ts";
import { startWorld } from "./support/world.ts";

/** The master keeps its own HOME, and reaches only this sandbox's sockets. */
function inside({ env, stop }: Sandbox) {
  onTestFinished(stop);
  return Object.fromEntries(Object.entries(env).filter(([name]) => /^(TMUX|ZELLIJ|HERDR|TERM)/.test(name)));
}

test.each([
  { place: "Zellij", start: startZellij, attach: /zellij attach main$/, focus: "is in focus" },
  { place: "Herdr", start: startHerdr, attach: /herdr terminal attach term_/, focus: "is in focus" },
  {
    place: "a detached tmux",
    start: createSandbox,
    attach: /pi-dede attach -t %/,
    focus: "No terminal could be moved",
  },
])("a pane in $place answers, takes a follow-up and is closed by stop", async ({ start, attach, focus }) => {
  const world = await startWorld({ config: ISOLATED, env: inside(await start()) });
  const [{ handle, attachCommand }] = (await world.delegate({ id: "far", goal: "first" }, { runtime: "pane" })).results;
  expect(attachCommand).toMatch(attach);
  expect(await resultFor(world, "first")).toMatchObject({ finalText: "Answer to: first" });
  await world.delegate({ id: "far", continueFrom: handle, goal: "second" });
  expect(await resultFor(world, "second")).toMatchObject({ finalText: "Answer to: second", continuationIndex: 1 });
  expect((await world.call("dede_agents", { action: "focus", handle })).text).toContain(focus);

  expect((await world.call("dede_agents", { action: "stop", handle })).text).toBe("far is stopped.");
  expect(await dede(world, "list")).toMatch(/^far .*: closed; pane, 2 finished turns[^\n]*$/);
  await until(() => world.strays().length === 0);
});

test("print mode waits for a pane's answer, which is not delivered again", async () => {
  const env = inside(createSandbox());
  const world = await startWorld({ config: ISOLATED, env });
  await world.pi.stop();
  world.masterReplies.push(use("dede_delegate", { objective: "Test", runtime: "pane", agents: [{ goal: "printed" }] }));
  await runPi(world.sandbox, ["-e", extensionEntry, "-p", "MASTER"], { env });
  expect(world.masterRequests().at(-1).toolResults[0].text).toContain("> Answer to: printed");
  await world.start({ args: ["-c"] });
  await world.turn({ text: "Hello." });
  expect(JSON.stringify(world.masterRequests().at(-1).messages).split("> Answer to: printed")).toHaveLength(2);
});

test("a script's pane is closed once it has answered, and a follow-up reopens it", async () => {
  const world = await startWorld({ env: inside(createSandbox()), args: ["--tools", "+dede_workflow"] });
  const script = `export const meta = { name: "far", description: "In a pane" };
    return [await agent("one", { label: "a", runtime: "pane" }), await agent("two", { continueFrom: "a" })];`;
  expect((await world.call("dede_workflow", { script })).text).toMatch(/Answer to: one.*Answer to: two/s);
  expect(await dede(world, "list")).toContain("closed; pane, 2 finished turns");
});

test("with no multiplexer the lane fails, says what to install and leaves nothing", async () => {
  const world = await startWorld({ env: { PATH: "/nowhere" } });
  const { isError, text } = await world.delegate({ id: "far", goal: "first" }, { runtime: "pane" });
  expect(isError).toBe(true);
  expect(text).toContain("Install tmux or Zellij");
  expect(await dede(world, "list")).toBe("There are no children.");
  expect(readdirSync(await sessionFolder(world))).toEqual(["owner"]);
});
