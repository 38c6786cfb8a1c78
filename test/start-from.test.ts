import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { ModelRequest } from "../scripts/harness/model.ts";
import { byGoal, echoTools, gate, use } from "./support/children.ts";
import { comeBack, dede, expectExactCost, resultFor, sessionFolder } from "./support/deliveries.ts";
import { expectRepeated } from "./support/forks.ts";
import { startTmux, until } from "./support/multiplexers.ts";
import { outcomeOf } from "./support/runtimes.ts";
import { createWorld, goalOf, shareWorld, type World } from "./support/world.ts";

const READ = use("read", { path: "a.txt" });
const QUOTA = { error: { status: 400, message: "Out of quota." } };
const files = { "a.txt": "alpha" };
const requestFor = (world: World, goal: string) => world.childRequests().findLast((each) => goalOf(each) === goal);
const toolTexts = ({ messages }: ModelRequest) => messages.flatMap(({ role, text }) => (role === "tool" ? text : []));

describe.each([
  { runtime: "process", model: "anth/main", other: "resp/cheap" },
  { runtime: "in-process", model: "resp/main", other: "comp/cheap" },
  { runtime: "pane", model: "comp/main", other: "anth/cheap" },
])("startFrom after a $runtime child on $model", ({ runtime, model, other }) => {
  let world: World;
  let tmux: Awaited<ReturnType<typeof startTmux>>;
  const worker = (goal: string) => ({ id: goal, profile: "worker", contextMode: "isolated", model, goal });
  const goOn = async (startFrom: string, lane: object = {}) =>
    (await world.delegate({ startFrom, goal: "go on", ...lane }, { runtime: "in-process" })).results[0];

  beforeAll(async () => {
    tmux = await startTmux();
    const { TMUX, TMUX_PANE, TMUX_TMPDIR } = tmux.env;
    world = await createWorld({ files, env: { TMUX, TMUX_PANE, TMUX_TMPDIR } });
  });
  afterAll(() => world.close().finally(tmux.stop));

  /** Starts a worker in the background, and gives its handle once its command is under way. */
  async function stuckWorker(goal: string) {
    world.child = byGoal({ [goal]: [READ, use("bash", { command: "sleep 600" })] });
    const { results } = await world.delegate(worker(goal), { runtime, background: true });
    await until(() => world.sandbox.processes().some(({ command }) => command === "sleep 600"));
    return results[0].handle;
  }

  test("has failed, extends its request if nothing is changed, and can take another model", async () => {
    world.child = byGoal({ fails: [READ, QUOTA] });
    const failed = await outcomeOf(world, runtime, worker("fails"));
    expect(failed.status).toBe("failed");
    await dede(world, "stop fails");

    const same = await outcomeOf(world, runtime, { id: "same", startFrom: failed.handle, goal: "go on" });
    expect(same).toMatchObject({ status: "succeeded", profile: "worker", model, runtime, startedFrom: failed.handle });
    expectRepeated(requestFor(world, "fails"), requestFor(world, "go on"));
    expect(requestFor(world, "go on").lastUser).toMatch(
      /did not finish \(failed\).*Out of quota[\s\S]*may have changed/,
    );
    await dede(world, "stop same");

    const moved = await goOn(failed.handle, { model: other });
    expect(moved).toMatchObject({ status: "succeeded", model: other, tools: failed.tools, timeoutSeconds: 180 });
    expect(toolTexts(requestFor(world, "go on"))).toEqual(["alpha"]);
    expect(new Set([failed, same, moved].flatMap(({ handle, sessionId }) => [handle, sessionId])).size).toBe(6);
    await expectExactCost(world);
  });

  test("was stopped in a command, gives that call a result", async () => {
    const handle = await stuckWorker("stopped");
    await dede(world, `stop ${handle}`);
    expect((await resultFor(world, "stopped")).commands).toMatchObject([{ outcome: "unfinished" }]);
    expect(await goOn(handle, { model: other })).toMatchObject({ status: "succeeded" });
    expect(toolTexts(requestFor(world, "go on"))).toEqual(["alpha", expect.any(String)]);
    expect(requestFor(world, "go on").lastUser).toContain("did not finish (cancelled)");
  });

  test("was interrupted by a crash, works after pi -c", async () => {
    const handle = await stuckWorker("crashed");
    const journal = join(await sessionFolder(world), handle, "events.ndjson");
    await until(() => readFileSync(journal, "utf8").includes("sleep 600"));
    await comeBack(world, "kill", () => runtime === "pane" && tmux.tmux("kill-server"));
    expect(await resultFor(world, "crashed")).toMatchObject({ status: runtime === "pane" ? "cancelled" : "failed" });
    expect(await goOn(handle)).toMatchObject({ status: "succeeded", model });
    expect(toolTexts(requestFor(world, "go on"))).toEqual(["alpha", expect.any(String)]);
  });
});

describe("startFrom", () => {
  const narrow = `export default (pi) => pi.registerCommand("tools", { handler: async (names) => pi.setActiveTools(names.split(",")) });`;
  const get = shareWorld({
    files,
    installed: { "narrow.ts": narrow },
    settings: { compaction: { keepRecentTokens: 1 } },
  });
  const run = (lanes: object | object[]) => get().delegate(lanes, { runtime: "in-process" });
  const answered = async (lane: object) => (await run({ contextMode: "isolated", ...lane })).results[0];

  test("passes on the goals of children that were stopped before they began", async () => {
    const world = get();
    const held = gate();
    world.child = byGoal({ holds: held.step });
    const later = { runtime: "in-process", background: true };
    let { handle } = await answered({ id: "begun", profile: "worker", goal: "begun" });
    await world.delegate({ id: "holder", profile: "worker", contextMode: "isolated", goal: "holds" }, later);
    await held.reached;
    for (const id of ["unheard1", "unheard2"]) {
      ({ handle } = (await world.delegate({ id, startFrom: handle, goal: id }, later)).results[0]);
      await dede(world, `stop ${id}`);
    }
    await dede(world, "stop holder");
    await run({ startFrom: handle, goal: "at last" });
    expect(requestFor(world, "at last").lastUser).toMatch(/never begun:\nunheard1[\s\S]*never begun:\nunheard2/);
  });

  test("keeps the order of the tools in another runtime, for the cache", async () => {
    const world = get();
    const lane = { profile: "scout", contextMode: "isolated", model: "comp/main" };
    const [{ handle }] = (await world.delegate({ ...lane, goal: "outside" }, { runtime: "process" })).results;
    const worker = await world.delegate(
      { startFrom: handle, profile: "worker", goal: "works" },
      { runtime: "process" },
    );
    await run({ startFrom: worker.results[0].handle, goal: "inside" });
    expectRepeated(requestFor(world, "works"), requestFor(world, "inside"));
  });

  test("makes a worker of a scout, and several lanes can start from one child", async () => {
    const world = get();
    world.child = byGoal({
      look: [READ, "Found."],
      write: [use("write", { path: "made.txt", content: "x" }), echoTools],
    });
    const { handle: startFrom } = await answered({ profile: "scout", goal: "look" });
    const { results } = await run([
      { startFrom, profile: "worker", goal: "write" },
      { startFrom, goal: "again" },
      { startFrom, profile: "reviewer", goal: "again" },
    ]);
    expect(results).toMatchObject([
      { profile: "worker", filesTouched: ["made.txt"] },
      { profile: "scout", status: "succeeded" },
      { profile: "reviewer", status: "succeeded" },
    ]);
    expect(requestFor(world, "write").lastUser).toContain("Your role is now worker");
    expect((await run({ continueFrom: startFrom, goal: "the first goes on too" })).status).toBe("succeeded");
    expect(JSON.stringify(world.childRequests().at(-1).messages)).not.toContain("made.txt");
  });

  test("is what Esc offers, and what an ended handle is told to use, also after compaction and a restart", async () => {
    const world = get();
    const stalled = gate();
    world.child = byGoal({ escaped: [READ, stalled.step] });
    const finished = await answered({ id: "finished", goal: "finish" });
    const call = run({ id: "escaped", contextMode: "isolated", goal: "escaped" });
    await stalled.reached;
    await world.pi.abort();
    const { results, text } = await call;
    expect(text).toContain(`startFrom: ${results[0].handle}`);
    const refusal = async (continueFrom: string) => (await run({ continueFrom, goal: "more" })).text;
    expect(await refusal(results[0].handle)).toMatch(/ended when its child was cancelled.*startFrom/);

    await world.pi.send({ type: "compact" });
    await comeBack(world, "quit");
    expect(await refusal(finished.handle)).toMatch(/ended when the master's session last ended.*startFrom/);
    expect(await refusal("dede_0000000000")).toContain(`finished (${finished.handle})`);
    const later = await run([finished, results[0]].map(({ handle }) => ({ startFrom: handle, goal: "more" })));
    expect(later.status).toBe("succeeded");
  });

  test("a fork keeps what it inherited, after a restart and with another profile and model", async () => {
    const world = get();
    world.child = byGoal({});
    await world.turn({ text: "The password is swordfish." });
    const [fork] = (await run({ contextMode: "fork", profile: "scout", goal: "forked" })).results;
    await comeBack(world, "kill");
    await run({ startFrom: fork.handle, goal: "same" });
    expectRepeated(requestFor(world, "forked"), requestFor(world, "same"));

    await run({ startFrom: fork.handle, profile: "worker", model: "resp/cheap", goal: "other" });
    const { messages, tools } = requestFor(world, "other");
    expect(JSON.stringify(messages)).toMatch(/swordfish.*Answer to: forked/);
    expect(tools.toSorted()).toEqual(["bash", "edit", "find", "grep", "ls", "read", "write"]);
  });

  test("gives no power that the master now lacks", async () => {
    const world = get();
    world.child = byGoal({});
    const { handle: startFrom } = await answered({ profile: "worker", goal: "work" });
    await world.pi.prompt("/tools read,dede_delegate");
    expect((await run({ startFrom, goal: "more" })).text).toContain("the master has no bash, edit, write");
    expect((await run({ startFrom, profile: "scout", goal: "more" })).status).toBe("succeeded");
    await world.pi.prompt("/tools read,bash,edit,write,dede_delegate,dede_agents");
  });

  test("names a record or a session that is missing or damaged, and the other children are unharmed", async () => {
    const world = get();
    world.child = byGoal({});
    const [torn, missing, cut] = (await run([..."abc"].map((goal) => ({ contextMode: "isolated", goal })))).results;
    const whole = await answered({ goal: "whole" });
    const folder = await sessionFolder(world);
    await comeBack(world, "quit", () => {
      writeFileSync(join(folder, torn.handle, "child.json"), '{"version":1,"id');
      rmSync(missing.sessionFile);
      writeFileSync(cut.sessionFile, "\0".repeat(100));
    });
    const { text } = await run([torn, missing, cut].map(({ handle }) => ({ startFrom: handle, goal: "more" })));
    expect(text).toContain(`the record of ${torn.handle} is missing or damaged`);
    expect(text).toContain(`${missing.sessionFile} cannot be opened`);
    expect(text).toContain(`${cut.sessionFile} no longer holds its conversation`);
    expect(await dede(world, `read ${torn.handle}`)).toContain("> Answer to: a");
    expect((await run({ startFrom: whole.handle, goal: "more" })).status).toBe("succeeded");
  });
});
