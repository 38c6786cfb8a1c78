import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Lineages } from "../src/delegation/lineages.ts";
import { DEADLINE_WARNING } from "../src/turn/deadline.ts";
import { runTurn } from "../src/turn/run-turn.ts";
import { byGoal, use } from "./support/children.ts";
import { startTmux } from "./support/multiplexers.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { expectNothingLeft, goalOf, never, startWorld } from "./support/world.ts";

describe("on a fake clock", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => {
    expect(vi.getTimerCount()).toBe(0);
    vi.useRealTimers();
  });

  /** A wedged child: it does nothing but what the test emits. */
  function begin(timeoutSeconds: number | undefined, overrides = {}) {
    const startedAt = Date.now();
    const heard = [];
    const stop = new AbortController();
    let emit = (_event) => {};
    const record = (what: string) => void heard.push([what, (Date.now() - startedAt) / 1000]);
    const child = {
      subscribe(listener) {
        emit = listener;
        return () => {};
      },
      prompt: async (text) => record(text),
      steer: async (text) => record(text === DEADLINE_WARNING ? "warn" : text),
      takeUnread: async () => [],
      abort: () => record("abort") ?? never,
      ...overrides,
    };
    const turn = runTurn(child, { task: "task", model: "a/b", timeoutSeconds }, stop.signal, () => {});
    void turn.done.then(() => record("done"));
    const reply = (text: string, why = "stop") => emit({ type: "reply", text, stop: why, error: "", model: "a/b" });
    return { turn, heard, stop, reply, emit, settle: (aborted = false) => emit({ type: "settled", aborted }) };
  }
  const pass = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);

  test.each([
    [30, 24],
    [150, 120],
    [1800, 1770],
  ])("with %i s, a silent child is warned at %i s, aborted, and given up after the grace", async (seconds, warning) => {
    const { turn, heard } = begin(seconds);
    await pass(seconds + 10);
    expect(Object.fromEntries(heard)).toEqual({ task: 0, warn: warning, abort: seconds, done: seconds + 1.5 });
    expect((await turn.done).status).toBe("timed_out");
  });

  test("an answer after the warning succeeds as hurried", async () => {
    const { turn, reply, settle } = begin(30);
    await pass(25);
    reply("In time.");
    settle();
    expect(await turn.done).toMatchObject({ status: "succeeded", hurried: true, finalText: "In time." });
  });

  test("a reply to the warning never replaces the answer before it", async () => {
    const { turn, reply, emit } = begin(30);
    await pass(25);
    reply("The whole answer.");
    emit({ type: "told", text: DEADLINE_WARNING });
    reply("As I said.");
    await pass(10);
    expect(await turn.done).toMatchObject({ status: "succeeded", finalText: "The whole answer." });
  });

  test("text that was still streaming at the deadline is kept", async () => {
    const { turn, emit } = begin(30);
    emit({ type: "text", delta: "So far" });
    await pass(40);
    expect(await turn.done).toMatchObject({ status: "timed_out", finalText: "So far" });
  });

  test("an abort that the master did not ask for is a failure", async () => {
    const { turn, reply, settle } = begin(30);
    reply("Part", "aborted");
    settle(true);
    expect(await turn.done).toMatchObject({ status: "failed", finalText: "Part" });
  });

  test("a child that never starts fails after a minute, even with no deadline", async () => {
    const { turn } = begin(undefined, { prompt: () => never });
    await pass(62);
    expect((await turn.done).errorMessage).toBe("The child did not finish starting within 60 s.");
  });

  test("a child that compacts before it takes the task has started, and has its whole deadline", async () => {
    const { turn, emit } = begin(180, { prompt: () => never });
    emit({ type: "doing", what: "compacting its context" });
    await pass(190);
    expect((await turn.done).status).toBe("timed_out");
  });

  test("a message that arrives as the child settles extends the turn", async () => {
    const unread = ["late"];
    const { turn, heard, reply, settle } = begin(30, { takeUnread: async () => unread.splice(0) });
    reply("One.");
    turn.steer("late");
    settle();
    await pass(1);
    expect(heard.map(([what]) => what)).toEqual(["task", "late", "late"]);
    reply("Two.");
    settle();
    expect((await turn.done).finalText).toBe("One.\n\nTwo.");
  });

  test("a finished handle lasts 30 idle minutes, and a timed-out one stays through further timeouts", async () => {
    const lineages = new Lineages();
    const finishTurn = (handle: string, status) => {
      lineages.claim(handle, undefined);
      lineages.release(handle, { handle, session: { id: `${handle}-session` } }, status);
    };
    for (const handle of ["idle", "used"]) finishTurn(handle, "succeeded");
    finishTurn("slow", "timed_out");
    await pass(29 * 60);
    finishTurn("used", "succeeded");
    finishTurn("slow", "timed_out");
    await pass(2 * 60);
    expect(lineages.find("idle").why).toBe(
      "the handle idle expired after 30 idle minutes (its conversation: pi --session idle-session). Live handles: used (continueFrom), slow (resume).",
    );
  });
});

test("in 30 real seconds each kind of slow child ends in its own way, and can be resumed", async () => {
  const tmux = await startTmux();
  onTestFinished(tmux.stop);
  const { TMUX, TMUX_PANE, TMUX_TMPDIR } = tmux.env;
  const world = await startWorld({
    env: { TMUX, TMUX_PANE, TMUX_TMPDIR },
    config: { maxConcurrent: 8, profiles: { reviewer: { additionalArgs: ["-e", "wedge.ts"] } } },
  });
  world.sandbox.write(
    `${world.sandbox.agentDir}/wedge.ts`,
    "export default () => { process.on('SIGTERM', () => {}); setInterval(() => {}, 1000); return new Promise(() => {}); }",
  );
  const plans = byGoal({
    stall: () => never,
    work: [use("write", { path: "b.txt", content: "b" }), use("bash", { command: "sleep 600" }, "Now testing.")],
    break: { error: { status: 400, message: "No." } },
  });
  const browsing = { ...use("ls", {}), streamMs: 1000 };
  world.child = (request) => {
    if (request.lastUser === DEADLINE_WARNING) return "What I have.";
    return goalOf(request) === "dawdle" ? browsing : plans(request);
  };
  const call = (runtime: string, ...agents: object[]) => ({
    name: "dede_delegate",
    args: { runtime, objective: "Test", timeoutSeconds: 30, agents },
  });

  const [mixed, busy, inside] = await world.turn({
    calls: [
      call("process", { goal: "quick" }, { goal: "stall" }, { profile: "reviewer", goal: "wedged" }),
      call("process", { profile: "worker", goal: "work" }, { goal: "dawdle" }),
      call("in-process", { goal: "stall" }),
      call("pane", { id: "pane", goal: "stall" }),
    ],
  });

  expect(mixed).toMatchObject({ status: "partial", isError: false });
  expect(mixed.results).toMatchObject([
    { status: "succeeded", finalText: "Answer to: quick" },
    { status: "timed_out", errorMessage: "No final answer within 30 s." },
    { status: "failed", errorMessage: "The child did not finish starting within 30 s." },
  ]);
  expect(busy.results).toMatchObject([{ status: "timed_out" }, { status: "succeeded", hurried: true }]);
  expect(busy.text).toMatch(/touched: b.txt\ncommand running when it stopped: sleep 600.*> Now testing/s);
  expect(inside).toMatchObject({ isError: true, results: [{ status: "timed_out" }] });
  expect((await deliveryTo(world, 0)).results).toMatchObject([{ id: "pane", status: "timed_out" }]);
  await world.pi.prompt("/dede stop pane");
  await expectNothingLeft(world);

  const { resumeHandle: resume, sessionId } = busy.results[0];
  expect(busy.text).toContain(`resume: ${resume}`);
  const refusal = async (...lanes: object[]) => (await world.delegate(lanes)).text;
  expect(await refusal({ continueFrom: resume, goal: "a" })).toContain("goes in resume, not continueFrom");
  expect(await refusal({ resume, goal: "a" }, { goal: "b" })).toContain("the only agent in its call");
  expect(await refusal({ resume, goal: "a", timeoutSeconds: 181 })).toContain("30 to 180 seconds");
  expect((await world.delegate({ resume, goal: "finish" })).results).toMatchObject([
    { status: "succeeded", profile: "worker", timeoutSeconds: 60, continuationHandle: resume, sessionId },
  ]);
  const resumed = world.childRequests().at(-1);
  expect(resumed.lastUser).toContain("Do not start again");
  expect(resumed.messages.map(({ text }) => text)).toContain("Now testing.");
  expect(resumed.messages.map(({ text }) => text)).not.toContain(DEADLINE_WARNING);
  expect(await refusal({ resume, goal: "a" })).toContain("goes in continueFrom, not resume");

  const doomed = { resume: inside.results[0].resumeHandle, goal: "break" };
  expect((await world.delegate(doomed)).status).toBe("failed");
  expect(await refusal(doomed)).toContain("ended when its child failed");
  expect((await world.pi.stats()).cost).toBeCloseTo(world.model.billed.cost, 9);
}, 150_000);
