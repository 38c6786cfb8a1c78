import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { byGoal, gate } from "./support/children.ts";
import { comeBack, delivered, ISOLATED, resultFor } from "./support/deliveries.ts";
import { startTmux } from "./support/multiplexers.ts";
import { createWorld, type World } from "./support/world.ts";

const PRELOAD = new URL("fixtures/background/crash.mjs", import.meta.url);
const STEPS = ["snapshot written", "event appended", "intent saved", "cost booked", "message sent", "receipt saved"];

describe.each(["process", "pane"])("a %s child's result and its cost reach the session once", (runtime) => {
  let world: World;
  let tmux: Awaited<ReturnType<typeof startTmux>>;
  let pane: string | undefined;
  const goals: string[] = [];

  async function expectEachOnce() {
    expect((await delivered(world)).map(({ goal }) => goal)).toEqual(goals);
    const booked = (await world.pi.entries()).flatMap((entry) => (entry.type === "usage" ? entry.usage.output : []));
    expect(booked).toEqual(goals.map((_, at) => at + 1));
  }

  beforeAll(async () => {
    tmux = await startTmux();
    const { TMUX, TMUX_PANE, TMUX_TMPDIR } = tmux.env;
    const env = { TMUX, TMUX_PANE, TMUX_TMPDIR, NODE_OPTIONS: `--import=${PRELOAD}` };
    world = await createWorld({ env, config: ISOLATED });
  });
  afterAll(() => world.close().finally(tmux.stop));

  test.each(STEPS)("when the master is killed after: %s", async (goal) => {
    const answer = gate({ text: `Answer at ${goal}.`, usage: { output: goals.push(goal) } });
    world.child = byGoal({ [goal]: answer.step });
    const { results } = await world.delegate({ id: "child", goal, continueFrom: pane }, { runtime, background: true });
    if (runtime === "pane") pane = results[0].handle;
    await answer.reached;
    world.sandbox.write(join(world.sandbox.home, "crash.json"), JSON.stringify({ at: goal, master: world.pi.pid }));
    answer.open();
    expect(await world.pi.exited).toMatchObject({ signal: "SIGKILL" });

    await world.start({ args: ["-c"] });
    // A lane's master writes its journal, and only the record proves a completion.
    const status = runtime === "process" && goal === "snapshot written" ? "failed" : "succeeded";
    expect(await resultFor(world, goal)).toMatchObject({ status, finalText: `Answer at ${goal}.` });
    await expectEachOnce();
  });

  test("and a later return adds nothing", async () => {
    await comeBack(world, "kill");
    await world.turn({ text: "Hello." });
    await expectEachOnce();
  });
});
