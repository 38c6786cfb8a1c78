import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Script } from "../scripts/harness/model.ts";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { echoTools, gate, use } from "./support/children.ts";
import { dede, resultFor } from "./support/deliveries.ts";
import { until } from "./support/multiplexers.ts";
import { openTerminal } from "./support/terminal.ts";
import { goalOf, shareWorld, startWorld, type World } from "./support/world.ts";

/** Asks before a read. For a write it draws its own dialog, and takes anything but a plain no for consent. */
const GUARD = `export default (pi) => pi.on("tool_call", async ({ toolName, input }, ctx) => {
  if (toolName === "read" && !(await ctx.ui.confirm("Allow?", input.path))) return { block: true, reason: "Denied." };
  if (toolName !== "write") return;
  const key = await ctx.ui.custom((_tui, _theme, _keys, done) => ({ render: () => ["Write? y/n"], invalidate() {}, handleInput: done }));
  if (key === "n") return { block: true, reason: "Denied." };
});`;
const options = { installed: { "guard.ts": GUARD }, files: { a: "alpha", b: "beta", c: "gamma" } };
const readsItsGoal: Script = (request) =>
  request.toolResults.length > 0 ? echoTools(request) : use("read", { path: goalOf(request) });
const writesItsGoal: Script = (request) =>
  request.toolResults.length > 0 ? echoTools(request) : use("write", { path: goalOf(request), content: "x" });
const readers = (...goals: string[]) => goals.map((goal) => ({ id: `on-${goal}`, contextMode: "isolated", goal }));
const writer = (goal: string) => ({ id: "writer", profile: "worker", contextMode: "isolated", goal });
const callOf = (agents: object[], more = {}) =>
  use("dede_delegate", { objective: "Test", runtime: "in-process", agents, ...more });

describe("a guard's question", () => {
  const get = shareWorld(options);
  const questionsSince = ({ pi }: World, from: number) =>
    pi.events.slice(from).filter(({ method }) => method === "confirm");

  test.each(["process", "in-process"])(
    "from three %s lanes goes to the person, named, one at a time",
    async (runtime) => {
      const world = get();
      const from = world.pi.events.length;
      world.child = readsItsGoal;
      const call = world.delegate(readers("a", "b", "c"), { runtime });
      await until(async () => (await dede(world, "list")).match(/: needs input;/g)?.length === 3);
      for (const count of [1, 2, 3]) {
        await until(() => questionsSince(world, from).length >= count);
        expect(questionsSince(world, from)).toHaveLength(count);
        const { id, title, message } = questionsSince(world, from).at(-1);
        expect(title).toBe(`Lane on-${message}: Allow?`);
        world.pi.answer({ type: "extension_ui_response", id, confirmed: message !== "b" });
      }
      const { results } = await call;
      expect(results.map(({ finalText }) => finalText)).toEqual(["alpha", "Denied.", "gamma"]);
      expect(results.flatMap(({ declinedDialogs }) => declinedDialogs)).toEqual([]);
    },
  );

  test("is withdrawn when its lane is stopped, and the master's own is not renamed", async () => {
    const world = get();
    const from = world.pi.events.length;
    world.child = readsItsGoal;
    const call = world.delegate(readers("a"));
    await until(() => questionsSince(world, from).length === 1);
    await dede(world, "stop on-a");
    expect((await call).results).toMatchObject([{ status: "cancelled" }]);

    const own = world.call("read", { path: "b" });
    await until(() => questionsSince(world, from).length === 2);
    const { id, title } = questionsSince(world, from)[1];
    expect(title).toBe("Allow?");
    world.pi.answer({ type: "extension_ui_response", id, confirmed: true });
    expect((await own).text).toBe("beta");
  });

  test("waits while a dialog of the master's own is open", async () => {
    const world = get();
    const from = world.pi.events.length;
    const later = gate(use("read", { path: "a" }));
    world.child = (request) => (request.toolResults.length > 0 ? echoTools(request) : later.step(request));
    await world.delegate(readers("a"), { runtime: "in-process", background: true });
    const own = world.call("read", { path: "b" });
    await until(() => questionsSince(world, from).length === 1);
    later.open();
    await until(async () => (await dede(world, "list")).includes("needs input"));
    for (const [at, title] of ["Allow?", "Lane on-a: Allow?"].entries()) {
      await until(() => questionsSince(world, from).length > at);
      expect(questionsSince(world, from).slice(at)).toMatchObject([{ title }]);
      world.pi.answer({ type: "extension_ui_response", id: questionsSince(world, from)[at].id, confirmed: true });
    }
    await own;
    expect((await resultFor(world, "a")).finalText).toBe("alpha");
  });

  test("that cannot be shown blocks the call, and the result says what was asked", async () => {
    const world = get();
    world.child = writesItsGoal;
    const { text } = await world.delegate(writer("unasked"));
    expect(text).toMatch(
      /declined, as nobody answered: write unasked[\s\S]*> A guard asked the user, and nobody answered/,
    );
    expect(existsSync(join(world.sandbox.project, "unasked"))).toBe(false);

    world.child = readsItsGoal;
    world.masterReplies.push(callOf(readers("a")));
    await runPi(world.sandbox, ["-e", extensionEntry, "-p", "MASTER"]);
    expect(world.masterRequests().at(-1).toolResults[0].text).toContain("declined, as nobody answered: Allow?: a");
  });
});

test("in a terminal, a guard's own dialog is shown, a draft cannot answer one, and Esc leaves none open", async () => {
  const world = await startWorld(options);
  await world.pi.stop();
  const { press, screen, see, stopsShowing, type, say } = await openTerminal(world.sandbox, 100, []);

  world.child = writesItsGoal;
  for (const key of ["n", "y"]) {
    world.masterReplies.push(callOf([writer(`after-${key}`)]), `Over ${key}.`);
    await say(`MASTER write ${key}`);
    await see(`Lane writer asks about: write after-${key}`, "Write? y/n", /needs input: write after/);
    await press(key);
    await see(`Over ${key}.`);
  }

  const later = gate(use("write", { path: "typed", content: "x" }));
  world.child = (request) => (request.toolResults.length > 0 ? "Stopped." : later.step(request));
  world.masterReplies.push(callOf([writer("typed")], { background: true }), "It is running.");
  await say("MASTER later");
  await see("It is running.");
  await type("my dra");
  later.open();
  await see(/writer +needs input/);
  await type("ft y");
  await see("Write? y/n");
  await press("n");
  await see("my draft y", "1 call refused");
  await press("C-u");

  world.child = readsItsGoal;
  world.masterReplies.push(callOf(readers("a", "b", "c")));
  await say("MASTER read");
  for (let left = "abc"; left !== ""; ) {
    const question = new RegExp(`Lane on-([${left}]): Allow\\?`);
    await see(question);
    left = left.replace(question.exec(await screen())[1], "");
    await press("Escape");
  }
  await see("3 to check");
  await stopsShowing("Lane on-");
  expect(readdirSync(world.sandbox.project)).toEqual(["a", "after-y", "b", "c"]);
});
