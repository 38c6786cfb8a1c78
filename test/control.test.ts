import { describe, expect, onTestFinished, test } from "vitest";
import { extensionEntry, piCommand } from "../scripts/harness/pi.ts";
import { byGoal, gate, use } from "./support/children.ts";
import { dede, expectExactCost, ISOLATED, resultFor, wakeUps } from "./support/deliveries.ts";
import { startTmux, until } from "./support/multiplexers.ts";
import { shareWorld, startWorld, type World } from "./support/world.ts";

const get = shareWorld({ config: ISOLATED, files: { "a.txt": "alpha" } });
const READ = use("read", { path: "a.txt" });
const IN_PROCESS = { runtime: "in-process", background: true };

/** The handle of a background child that has answered. */
async function idleChild(world: World, id: string) {
  world.child = byGoal({});
  await world.delegate({ id, goal: `begin ${id}` }, IN_PROCESS);
  return (await resultFor(world, `begin ${id}`)).handle;
}

describe("/dede", () => {
  test("explains itself, and says what is wrong with a name", async () => {
    const world = await startWorld();
    expect(await dede(world, "")).toContain("/dede send <child> <text>");
    expect(await dede(world, "list")).toBe("There are no children.");
    expect(await dede(world, "read")).toBe("Name a child. Known: none.");
    expect(await dede(world, "stop ghost")).toBe('No child is called "ghost". Known: none.');
    expect(world.model.requests).toEqual([]);
  });

  test("reads, steers and stops single lanes of a waiting call, whose result says that a person stepped in", async () => {
    const world = get();
    const [left, right] = [gate(READ), gate()];
    world.child = byGoal({ west: [READ, left.step], east: right.step, "A message from the user:\n/only a": "Only a." });
    const call = world.delegate([
      { id: "left", goal: "west" },
      { id: "right", goal: "east" },
    ]);
    await Promise.all([left.reached, right.reached]);
    expect(await dede(world, "list")).toMatch(/^left .*: running; process[\s\S]*^right .*: running/m);
    await until(async () => (await dede(world, "read left")).includes("read a.txt"));
    expect(await dede(world, "focus left")).toBe("left is not in a pane.");
    expect(await dede(world, "send left")).toBe("Give the message too: /dede send left <text>");
    expect(await dede(world, "send left /only a")).toBe("Sent to left.");
    expect(await dede(world, "stop right")).toBe("Stopped right.");
    left.open();
    const { results, text } = await call;
    expect(results).toMatchObject([
      { status: "succeeded", finalText: "Only a." },
      { status: "cancelled", errorMessage: "A person stepped in and stopped it." },
    ]);
    expect(text).toContain('A person stepped in and told it: "/only a".');
    expect(await dede(world, "stop left")).toBe("left is not running.");
    expect(await dede(world, `send left ${"x".repeat(5000)}`)).toBe("The message is 5000 bytes; the limit is 4096.");
    expect(await dede(world, "send left and then")).toBe("Sent to left.");
    expect(await resultFor(world, "and then")).toMatchObject({ handle: results[0].handle, continuationIndex: 1 });
  });

  test("a message to a lane that has not started yet reaches it with its task", async () => {
    const world = get();
    const busy = gate();
    world.child = byGoal({ first: busy.step, second: busy.step });
    const goals = ["first", "second", "third"];
    await world.delegate(
      goals.map((goal, at) => ({ id: `lane-${at + 1}`, goal })),
      IN_PROCESS,
    );
    expect(await dede(world, "list")).toMatch(/^lane-3 .*: queued/m);
    expect(await dede(world, "send lane-3 only the tests")).toBe("Sent to lane-3.");
    busy.open();
    expect((await resultFor(world, "third")).finalText).toMatch(/third\s+A message from the user:\nonly the tests$/);
    for (const goal of goals) await resultFor(world, goal);
  });

  test("starts an idle child's next turn, and the master is told who asked but is not woken", async () => {
    const world = get();
    await idleChild(world, "helper");
    const woken = wakeUps(world);
    expect(await dede(world, "send helper go on")).toBe("Sent to helper.");
    expect(await resultFor(world, "go on")).toMatchObject({ finalText: "Answer to: go on", askedByPerson: true });
    expect((await world.pi.entries()).at(-1).content).toContain("a person asked it: go on");
    expect(await dede(world, "read helper")).toContain("> Answer to: go on");
    expect(wakeUps(world)).toBe(woken);
  });

  test("the master is woken for a person's turn that it has steered", async () => {
    const world = get();
    const continueFrom = await idleChild(world, "shared");
    const answer = gate();
    world.child = byGoal({ mine: answer.step });
    await dede(world, "send shared mine");
    await answer.reached;
    await world.delegate({ id: "shared", continueFrom, goal: "ours" });
    const woken = wakeUps(world);
    answer.open();
    expect((await resultFor(world, "mine")).finalText).toContain("Answer to: ours");
    expect(wakeUps(world)).toBe(woken + 1);
  });

  test("reads the turn under way, and then its answer, when a call waits for a child that was in the background", async () => {
    const world = get();
    const continueFrom = await idleChild(world, "both");
    const answer = gate("The later answer.");
    world.child = byGoal({ waited: [READ, answer.step] });
    const call = world.delegate({ id: "both", continueFrom, goal: "waited" });
    await answer.reached;
    expect(await dede(world, "read both")).toMatch(/^read a.txt[\s\S]*both: running/);
    answer.open();
    expect((await call).status).toBe("succeeded");
    const { text } = await world.call("dede_agents", { action: "read", handle: continueFrom });
    expect(text).toMatch(/^Turn 2 of 2[\s\S]*> The later answer/);
    expect(await dede(world, "list")).toMatch(/^both .* 2 finished turns/m);
  });

  test("lists a workflow in its place in time", async () => {
    const world = get();
    world.child = byGoal({});
    const script = `export const meta = { name: "ask", description: "One agent" }; return agent("asked", { label: "asker" });`;
    world.sandbox.write(`${world.sandbox.agentDir}/workflows/ask.js`, script);
    await dede(world, "run ask");
    await until(async () => /^ask .*: succeeded/m.test(await dede(world, "list")));
    await idleChild(world, "later");
    expect(await dede(world, "list")).toMatch(/^asker [\s\S]*^ask [\s\S]*^later /m);
  });

  test("stops a background lane without waking the master, and a message starts a new child from it", async () => {
    const world = get();
    const stalled = gate();
    world.child = stalled.step;
    await world.delegate({ id: "slow", goal: "stall" }, IN_PROCESS);
    await stalled.reached;
    const woken = wakeUps(world);
    expect(await dede(world, "stop slow")).toBe("Stopped slow.");
    expect(await resultFor(world, "stall")).toMatchObject({ status: "cancelled" });
    world.child = () => "Taken up again.";
    expect(await dede(world, "send slow more")).toContain("a new child goes on from its conversation");
    expect(await resultFor(world, "more")).toMatchObject({ finalText: "Taken up again.", startedFrom: /^dede_/ });
    expect(wakeUps(world)).toBe(woken);
    await expectExactCost(world);
  });
});

test("in a terminal, a widget shows a pane while it lives, names complete, and read, send and focus reach it", async () => {
  const world = get();
  const { tmux, env, attach, stop } = await startTmux();
  onTestFinished(stop);
  const master = ["-t", env.TMUX_PANE];
  const variables = Object.entries(world.sandbox.env).map((pair) => pair.join("="));
  const pi = ["env", ...variables, ...piCommand(), "-e", extensionEntry];
  await tmux("respawn-pane", "-k", ...master, "-c", world.sandbox.project, ...pi);
  await attach();
  const screen = () => tmux("capture-pane", "-p", ...master);
  const sees = (pattern: RegExp) => expect.poll(screen, { timeout: 30_000 }).toMatch(pattern);
  const press = (key: string) => tmux("send-keys", ...master, key);
  const enter = async (text: string) => {
    await tmux("send-keys", ...master, "-l", text);
    await sees(new RegExp(`^ ?${text}$`, "m"));
    await press("Enter");
  };

  const answer = gate("All is well.");
  world.child = byGoal({ inspect: [READ, answer.step] });
  const agents = [{ id: "expert", goal: "inspect" }];
  world.masterReplies.push(use("dede_delegate", { objective: "Test", runtime: "pane", agents }));
  await sees(/\[Extensions\]/);
  await enter("MASTER");
  await sees(/^ \S expert +running .* read a\.txt$/m);

  await tmux("send-keys", ...master, "-l", "/dede read ex");
  await sees(/expert: running/);
  await press("Tab");
  await sees(/\/dede read expert$/m);
  await press("Enter");
  await sees(/close/);
  answer.open();
  await sees(/All is well\./);
  await press("q");
  await sees(/^ \S expert +idle/m);

  await enter("/dede send expert one more");
  await sees(/Answer to: one more/);
  await enter("/dede focus expert");
  await until(async () => (await tmux("display-message", "-p", "-t", "main", "#{pane_id}")) !== env.TMUX_PANE);
  await enter("/dede stop expert");
  await sees(/Stopped expert\./);
  expect(await screen()).not.toMatch(/^ \S expert +(idle|closed)/m);
});
