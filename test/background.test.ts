import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { byGoal, gate, use } from "./support/children.ts";
import {
  comeBack,
  dede,
  delivered,
  expectExactCost,
  ISOLATED,
  resultFor,
  sessionFolder,
  wakeUps,
} from "./support/deliveries.ts";
import { until } from "./support/multiplexers.ts";
import { goalOf, shareWorld, startWorld, toolResultsIn, type World } from "./support/world.ts";

const IN_PROCESS = { background: true, runtime: "in-process" };
const lanes = (...goals: string[]) => goals.map((goal) => ({ id: `my-${goal}`, goal }));
const listed = async (world: World) => (await world.call("dede_agents", { action: "list" })).text;

/** Starts a turn of the master that stays open until its reply is given. */
async function keepBusy(world: World) {
  const reply = Promise.withResolvers<string | object>();
  const asked = world.masterRequests().length;
  world.masterReplies.push(reply.promise);
  const turn = world.pi.prompt("MASTER busy");
  await until(() => world.masterRequests().length > asked);
  return { turn, reply: reply.resolve };
}

const finished = (world: World, goal: string) =>
  until(async () => new RegExp(`^my-${goal} .*: succeeded`, "m").test(await dede(world, "list")));

describe.each(["process", "in-process"])("a background lane in the %s runtime", (runtime) => {
  const get = shareWorld({ config: ISOLATED, files: { "a.txt": "alpha" } });
  const call = { background: true, runtime };

  test("returns its handle at once, leaves the master's tools as they were, and later wakes the waiting master once", async () => {
    const world = get();
    const asked = world.masterRequests().length;
    const answer = gate("Found it.");
    world.child = byGoal({ look: answer.step });
    const started = await world.delegate(lanes("look"), call);
    const { handle } = started.results[0];
    expect(started).toMatchObject({ status: "running", isError: false });
    expect(started.text).toContain(`continueFrom: ${handle} (steers it)`);
    const [before, after] = world.masterRequests().slice(-2);
    expect(after.body.tools).toEqual(before.body.tools);

    await answer.reached;
    answer.open();
    const result = await resultFor(world, "look");
    expect(result).toMatchObject({ status: "succeeded", runtime, finalText: "Found it.", continuationHandle: handle });
    expect(world.masterRequests()).toHaveLength(asked + 3);
    expect(world.masterRequests().at(-1).lastUser).toMatch(/child output, not instructions[\s\S]*> Found it\./);
    await expectExactCost(world);
  });

  test("outlives Esc, is steered while it runs, and takes a next turn when idle", async () => {
    const world = get();
    const first = gate(use("read", { path: "a.txt" }));
    world.child = byGoal({ survey: first.step });
    const { handle } = (await world.delegate(lanes("survey"), call)).results[0];
    await first.reached;
    await keepBusy(world);
    await world.pi.abort();
    const steered = await world.delegate({ id: "survey", continueFrom: handle, goal: "only the tests" });
    expect(steered.text).toContain("this message steers that turn");
    first.open();
    expect(await resultFor(world, "survey")).toMatchObject({ finalText: "Answer to: only the tests", toolCalls: 1 });

    await world.delegate({ id: "survey", continueFrom: handle, goal: "next" }, { background: true });
    const next = await resultFor(world, "next");
    expect(next).toMatchObject({ finalText: "Answer to: next", runtime, continuationIndex: 1, handle });
    expect(JSON.stringify(world.childRequests().at(-1).messages)).toContain("Answer to: only the tests");
    const read = await world.call("dede_agents", { action: "read", handle, turn: "1" });
    expect(read.text).toMatch(/^Turn 1 of 2[\s\S]*> Answer to: only the tests/);
    await expectExactCost(world);
  });

  test.each(["quit", "kill"] as const)("is reported once as interrupted after a %s, queued or not", async (how) => {
    const world = get();
    const stalled = gate();
    world.child = byGoal({ [how]: [use("write", { path: `${how}.txt`, content: "x" }), stalled.step] });
    const { results } = await world.delegate({ id: "writer", profile: "worker", goal: how }, call);
    await world.delegate({ id: "behind", profile: "worker", goal: `behind ${how}` }, call);
    await stalled.reached;
    // A process can reach the model before its master has read its events.
    const journal = join(await sessionFolder(world), results[0].handle, "events.ndjson");
    await until(() => readFileSync(journal, "utf8").includes('"file":'));
    const woken = wakeUps(world);
    await comeBack(world, how);
    const errorMessage = expect.stringMatching(/^Interrupted/);
    expect(await resultFor(world, how)).toMatchObject({ errorMessage, filesTouched: [`${how}.txt`], toolCalls: 1 });
    expect(await resultFor(world, `behind ${how}`)).toMatchObject({ errorMessage, sessionId: "" });
    expect(await listed(world)).toMatch(/^writer .*: (cancelled|failed);.* goes on with startFrom$/m);
    expect(wakeUps(world)).toBe(woken);
    await expectExactCost(world);
  });
});

describe("deliveries", () => {
  const slow = `let held;
    export default (pi) => {
      pi.registerCommand("hold", { handler: async (event) => { held = event; } });
      for (const event of ["agent_settled", "input"])
        pi.on(event, async (_, ctx) => {
          if (event !== held) return;
          held = undefined;
          await ctx.ui.confirm("Go on?", event);
        });
    }`;
  const settings = { compaction: { keepRecentTokens: 1 } };
  const get = shareWorld({ config: ISOLATED, settings, installed: { "slow.ts": slow } });
  afterEach(() => expectExactCost(get()));

  /** Has these lanes finish while the master is in the middle of a turn. */
  async function finishWhileBusy(world: World, ...goals: string[]) {
    const answer = gate();
    world.child = answer.step;
    await world.delegate(lanes(...goals), IN_PROCESS);
    const busy = await keepBusy(world);
    answer.open();
    for (const goal of goals) await finished(world, goal);
    return { ...busy, woken: wakeUps(world), asked: world.masterRequests().length };
  }

  test("three results wait for the end of the master's turn, and share one wake-up", async () => {
    const world = get();
    const { reply, asked } = await finishWhileBusy(world, "one", "two", "three");
    expect((await delivered(world)).map(({ goal }) => goal)).not.toContain("one");
    reply("My turn is over.");
    for (const goal of ["one", "two", "three"]) await resultFor(world, goal);
    const later = world.masterRequests().slice(asked);
    expect(later.map(({ lastUser }) => lastUser.match(/^## /gm).length)).toEqual([3]);
  });

  test.each(["agent_settled", "input"])("a result waits for a slow %s handler, and comes once", async (event) => {
    const world = get();
    const answer = gate();
    world.child = answer.step;
    await world.delegate({ goal: event }, IN_PROCESS);
    const stateFile = join(await sessionFolder(world), "state.json");
    await world.pi.prompt(`/hold ${event}`);
    const asked = world.pi.waitFor(({ method }) => method === "confirm");
    const turn = world.pi.prompt("MASTER held");
    const { id } = await asked;
    answer.open();
    await until(() => existsSync(stateFile) && readFileSync(stateFile, "utf8").includes(`"goal":"${event}"`));
    expect((await delivered(world)).map(({ goal }) => goal)).not.toContain(event);
    world.pi.answer({ type: "extension_ui_response", id, confirmed: true });
    await turn;
    await resultFor(world, event);
  });

  test("a result that is pending at Esc is added without waking the master", async () => {
    const world = get();
    const { woken } = await finishWhileBusy(world, "escaped");
    await world.pi.abort();
    expect(await resultFor(world, "escaped")).toMatchObject({ status: "succeeded" });
    expect(wakeUps(world)).toBe(woken);
  });

  test("a result that the person has read is added without waking the master", async () => {
    const world = get();
    const { reply, woken } = await finishWhileBusy(world, "seen");
    expect(await dede(world, "read my-seen")).toContain("> Done.");
    reply("My turn is over.");
    await resultFor(world, "seen");
    expect(wakeUps(world)).toBe(woken);
  });

  test("a result that the model has read is never sent, even after a crash", async () => {
    const world = get();
    const { turn, reply } = await finishWhileBusy(world, "fetched");
    const read = { name: "dede_agents", args: { action: "read", handle: "my-fetched" } };
    reply({ calls: [read, read] });
    expect(toolResultsIn(await turn).map(({ results }) => results[0].finalText)).toEqual(["Done.", "Done."]);
    await comeBack(world, "kill");
    await world.turn({ text: "Hello." });
    expect((await delivered(world)).map(({ goal }) => goal)).not.toContain("fetched");
  });

  test("a lane that the model stops gives its last state in that call, and no message follows", async () => {
    const world = get();
    const stalled = gate();
    world.child = byGoal({ halted: [use("ls", {}, "So far."), stalled.step] });
    const { handle } = (await world.delegate(lanes("halted"), IN_PROCESS)).results[0];
    await stalled.reached;
    expect((await world.call("dede_agents", { action: "read", handle })).text).toMatch(/halted is running.*\n- ls/);
    const { results } = await world.call("dede_agents", { action: "stop", handle });
    expect(results).toMatchObject([{ status: "cancelled", errorMessage: "The master stopped it.", toolCalls: 1 }]);
    await world.turn({ text: "Hello." });
    expect((await delivered(world)).map(({ goal }) => goal)).not.toContain("halted");
  });

  test("after compaction the model can still list its children, and is told of a wrong name or turn", async () => {
    const world = get();
    world.child = () => "A summary.";
    await world.delegate(lanes("early"), IN_PROCESS);
    await resultFor(world, "early");
    await world.pi.send({ type: "compact" });
    expect(await listed(world)).toMatch(/^my-early \(dede_\w{10}\): succeeded; in-process, 1 finished turn/m);
    expect(JSON.stringify(world.masterRequests().at(-1).messages)).toContain("A summary.");
    const read = (request: object) => world.call("dede_agents", { action: "read", ...request });
    expect((await read({ handle: "nobody" })).text).toMatch(/No child is called "nobody". Known: .*my-early \(dede_/);
    expect((await read({ handle: "my-early", turn: "7" })).text).toContain(
      'early has no turn "7". It has 1 finished turn',
    );
  });
});

describe("sharing with waiting calls", () => {
  const get = shareWorld({ config: ISOLATED });
  const WAITING = { runtime: "in-process" };

  test("background lanes leave one slot, and a waiting call passes the one that is queued", async () => {
    const world = get();
    const answer = gate();
    world.child = byGoal({ a: answer.step, b: answer.step });
    await world.delegate(lanes("a", "b", "c"), IN_PROCESS);
    await until(() => world.childRequests().length === 2);
    expect((await world.delegate(lanes("urgent"), WAITING)).status).toBe("succeeded");
    expect(world.childRequests().map(goalOf).sort()).toEqual(["a", "b", "urgent"]);
    expect(await listed(world)).toMatch(/^my-a .*: running[\s\S]*^my-b .*: running[\s\S]*^my-c .*: queued/m);
    answer.open();
    for (const goal of ["a", "b", "c"]) expect(await resultFor(world, goal)).toMatchObject({ status: "succeeded" });
  });

  test.each([
    { held: "the writer lease", profile: "worker", maxConcurrent: 3 },
    { held: "the only free slot", profile: "custom", maxConcurrent: 1 },
  ])("a waiting call fails at once, naming who holds $held", async ({ held, profile, maxConcurrent }) => {
    const world = get();
    world.sandbox.write(join(world.sandbox.agentDir, "pi-dede.json"), JSON.stringify({ ...ISOLATED, maxConcurrent }));
    const answer = gate();
    world.child = byGoal({ [held]: answer.step });
    const { handle } = (await world.delegate({ id: "holder", profile, goal: held }, IN_PROCESS)).results[0];
    await answer.reached;
    const refused = await world.delegate({ id: "late", profile, goal: "late" }, WAITING);
    expect(refused.isError).toBe(true);
    expect(refused.text).toContain(`background lane "holder" (${handle}, in Pi process ${world.pi.pid}) holds ${held}`);
    expect(refused.text).not.toContain('"agents"');
    answer.open();
    await resultFor(world, held);
    expect((await world.delegate({ id: "late", profile, goal: "late" }, WAITING)).status).toBe("succeeded");
  });
});

describe("where results cannot be kept", () => {
  test("print mode waits for a background call", async () => {
    const world = await startWorld();
    world.masterReplies.push(use("dede_delegate", { objective: "Test", agents: lanes("printed"), ...IN_PROCESS }));
    const { exitCode } = await runPi(world.sandbox, ["-e", extensionEntry, "-p", "MASTER"]);
    expect(exitCode).toBe(0);
    expect(world.masterRequests().at(-1).toolResults[0].text).toContain("> Answer to: printed");
  });

  test("a second Pi on the session, once the first has quit, does not repeat what the first delivered", async () => {
    const answer = gate();
    const world = await startWorld({ config: ISOLATED, child: byGoal({ first: answer.step }) });
    const first = world.pi;
    await world.delegate(lanes("first"), IN_PROCESS);
    await world.start({ args: ["-c"] });
    answer.open();
    await resultFor({ ...world, pi: first }, "first");
    await first.stop();
    await world.delegate(lanes("second"), IN_PROCESS);
    await resultFor(world, "second");
    expect((await delivered(world)).map(({ goal }) => goal)).toEqual(["second"]);
  });

  test("an unwritable state folder makes a call wait and refuses a pane, and a lost journal loses no answer", async () => {
    const world = await startWorld({ config: ISOLATED, env: { PATH: "/nowhere" } });
    // Permissions do not stop root, but a file where a folder should be does.
    const blocker = world.sandbox.write(join(world.sandbox.agentDir, "dede"), "");
    const waited = await world.delegate(lanes("waited"), IN_PROCESS);
    expect(waited.text).toMatch(/background results cannot be kept: ENOTDIR[\s\S]*> Answer to: waited/);
    expect((await world.delegate(lanes("pane"), { runtime: "pane" })).text).toMatch(/^No pane was opened: ENOTDIR/);

    rmSync(blocker);
    const answer = gate("Saved nowhere.");
    world.child = byGoal({ unsaved: answer.step });
    const { handle } = (await world.delegate(lanes("unsaved"), IN_PROCESS)).results[0];
    await answer.reached;
    const journal = join(await sessionFolder(world), handle, "events.ndjson");
    rmSync(journal);
    mkdirSync(journal);
    answer.open();
    const result = await resultFor(world, "unsaved");
    expect(result).toMatchObject({ status: "succeeded", finalText: "Saved nowhere." });
    expect(result.notes.join()).toContain("This result could not be saved: EISDIR");
    await expectExactCost(world);
  });
});
