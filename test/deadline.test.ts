import { afterEach, beforeEach, describe, expect, type TestContext, test, vi } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { Registry } from "../src/delegation/registry.ts";
import { nearestCap } from "../src/turn/cost-cap.ts";
import { COST_WARNING, DEADLINE_WARNING } from "../src/turn/deadline.ts";
import { runTurn } from "../src/turn/run-turn.ts";
import { byGoal, gate, use } from "./support/children.ts";
import { resultFor } from "./support/deliveries.ts";
import { inside, startTmux, until } from "./support/multiplexers.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { createWorld, goalOf, never, type World, type WorldOptions } from "./support/world.ts";

describe("on a fake clock", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => {
    expect(vi.getTimerCount()).toBe(0);
    vi.restoreAllMocks();
    vi.useRealTimers();
  });

  /** A wedged child: it does nothing but what the test emits. */
  function begin(timeoutSeconds: number | undefined, overrides = {}, plan = {}) {
    const startedAt = performance.now();
    const heard = [];
    const stop = new AbortController();
    let emit = (_event) => {};
    const record = (what: string) => void heard.push([what, (performance.now() - startedAt) / 1000]);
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
    const turn = runTurn(
      child,
      { task: "task", model: "a/b", tools: [], timeoutSeconds, ...plan },
      stop.signal,
      () => {},
    );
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

  test.each([-1, 1])("a wall clock that moves by %i h changes nothing", async (hours) => {
    const { heard } = begin(30);
    await pass(10);
    vi.setSystemTime(Date.now() + hours * 3_600_000);
    await pass(30);
    expect(Object.fromEntries(heard)).toMatchObject({ warn: 24, abort: 30 });
  });

  /** Time goes by, and no timer runs. */
  function sleep(seconds: number) {
    const now = performance.now.bind(performance);
    vi.spyOn(performance, "now").mockImplementation(() => now() + seconds * 1000);
  }

  test.each([
    ["before", 23],
    ["after", 29],
  ])("a machine that sleeps %s the warning leaves the child its time to answer", async (_, seconds) => {
    const { heard } = begin(30);
    await pass(seconds);
    sleep(3600);
    await pass(20);
    expect(Object.fromEntries(heard).abort).toBe(seconds + 3600 + 1 + 6);
  });

  test("a child that met its backstop while the master was suspended gets no more time", async () => {
    const { turn, heard } = begin(30, { backstop: { arm() {}, hasFired: () => true } });
    await pass(26);
    expect(heard.map(([what]) => what)).toEqual(["task", "abort", "done"]);
    expect((await turn.done).status).toBe("timed_out");
  });

  test("the clock and the backstop stand still while a person is asked something", async () => {
    const armed = [];
    const { turn, heard, emit } = begin(30, { backstop: { arm: (ms) => armed.push(ms), hasFired: () => false } });
    await pass(10);
    emit({ type: "asking", question: "May it?" });
    await pass(100);
    expect(turn.progress()).toMatchObject({ needsInput: true, doing: "May it?" });
    emit({ type: "asking", question: undefined });
    await pass(15);
    emit({ type: "asking", question: "And this?" });
    await pass(100);
    emit({ type: "asking", question: undefined });
    await pass(10);
    expect(Object.fromEntries(heard)).toMatchObject({ warn: 124, abort: 230 });
    expect(armed).toEqual([33_000, undefined, 23_000, 9000, undefined, 8000]);
  });

  test("no longer pauses once a question has gone unanswered", async () => {
    const { heard, emit } = begin(30);
    emit({ type: "declined", question: "May it?" });
    emit({ type: "asking", question: "May it now?" });
    await pass(40);
    expect(Object.fromEntries(heard)).toMatchObject({ abort: 30 });
  });

  describe("with a cost limit of $1 for the lane and $10 for the session", () => {
    function beginCapped(spentByOthers = 0) {
      const capAt = (cost: number) => nearestCap({ lane: 1, session: 10 }, cost, () => spentByOthers + cost);
      const child = begin(180, {}, { capAt });
      function spend(total: number) {
        const nothing = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
        child.emit({ type: "usage", usage: { ...nothing, totalTokens: 0, cost: { ...nothing, total } } });
        child.emit({ type: "reply", text: "Working.", hasCalls: true, stop: "toolUse", error: "", model: "a/b" });
        return pass(2);
      }
      return { ...child, spend };
    }

    test("a child is warned once at four fifths, and its answer is hurried", async () => {
      const { turn, heard, spend, reply, settle } = beginCapped();
      for (const dollars of [0.75, 0.1, 0.1]) await spend(dollars);
      reply("Enough.");
      settle();
      expect(await turn.done).toMatchObject({ status: "succeeded", hurried: true });
      expect(heard.filter(([what]) => what === COST_WARNING)).toEqual([[COST_WARNING, 2]]);
    });

    test.each([
      [0, 1, "the lane's cost limit of $1.00"],
      [9.75, 0.25, "the session's cost limit of $10.00"],
    ])("when others have spent $%d, it is stopped at $%d", async (others, own, limit) => {
      const { turn, spend } = beginCapped(others);
      await spend(own);
      expect(await turn.done).toMatchObject({
        status: "failed",
        errorMessage: `It was stopped at ${limit}.`,
        finalText: "Working.",
      });
    });
  });

  test.each([
    ["Here it is.", { status: "succeeded", finalText: "Here it is." }],
    ["", { status: "failed", errorMessage: expect.stringContaining("last message was no answer") }],
  ])("a child that ends with no answer is asked once more, and says %j", async (second, outcome) => {
    const { turn, heard, reply, settle } = begin(30);
    for (const text of ["<think>Hmm.</think>", second]) {
      reply(text);
      settle();
      await pass(1);
    }
    expect(await turn.done).toMatchObject(outcome);
    expect(heard.map(([what]) => what)).toEqual(["task", expect.stringContaining("held no answer"), "done"]);
  });

  test("being asked once more adds no time, and a failed request is not asked about", async () => {
    const [asked, failed] = [begin(30), begin(30)];
    await pass(20);
    asked.reply("");
    failed.reply("", "error");
    for (const { settle } of [asked, failed]) settle();
    await pass(20);
    expect(Object.fromEntries(asked.heard)).toMatchObject({ warn: 24, abort: 30 });
    expect(failed.heard.map(([what]) => what)).toEqual(["task", "done"]);
  });

  test("a finished handle lasts 30 idle minutes, and a timed-out one stays through further timeouts", async () => {
    const registry = new Registry({ sessionFolder: "/nowhere" }, { handles: [], stateOf: () => ({ turns: [] }) });
    const [idle, used, slow] = ["idle", "used", "slow"].map((handle) => registry.add(handle));
    registry.offer(idle, { field: "continueFrom" });
    for (const minutes of [29, 2]) {
      registry.offer(used, { field: "continueFrom" });
      registry.offer(slow, { field: "resume" });
      await pass(minutes * 60);
    }
    expect(registry.all().map(({ offer, expiry }) => offer?.field ?? expiry)).toEqual([
      "expired after 30 idle minutes",
      "continueFrom",
      "resume",
    ]);
  });
});

/** These wait out real deadlines, side by side. */
describe.concurrent("in 30 real seconds", { timeout: 150_000 }, () => {
  /** An extension with which Pi never finishes starting. */
  const WEDGE =
    "export default () => { process.on('SIGTERM', () => {}); setInterval(() => {}, 1000); return new Promise(() => {}); }";

  /** Moves the master's clock on by an hour as soon as a child looks around. */
  const CLOCK_JUMP = `const { now } = Date;
    export default (pi) => pi.on("tool_call", ({ toolName }) => { if (toolName === "ls") Date.now = () => now() + 3_600_000; });`;

  /** `expect.poll` cannot tell which of several running tests has called it. */
  const expectNothingLeft = ({ strays, sandbox }: World) =>
    vi.waitFor(() => expect([...strays(), ...sandbox.tempFiles()]).toEqual([]), { timeout: 20_000 });

  async function startInTmux({ onTestFinished }: TestContext, options: WorldOptions = {}) {
    const tmux = await startTmux();
    onTestFinished(tmux.stop);
    const config = { maxConcurrent: 8, profiles: { reviewer: { additionalArgs: ["-e", "wedge.ts"] } } };
    const world = await createWorld({ ...options, env: inside(tmux), config });
    onTestFinished(world.close);
    world.sandbox.write(`${world.sandbox.agentDir}/wedge.ts`, WEDGE);
    return { world, tmux };
  }
  const call = (runtime: string, ...agents: object[]) => ({
    name: "dede_delegate",
    args: { runtime, objective: "Test", timeoutSeconds: 30, agents },
  });

  test("each kind of slow child ends in its own way, and can be resumed", async (context) => {
    const { world } = await startInTmux(context, { installed: { "clock.ts": CLOCK_JUMP } });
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

    const [mixed, busy, inProcess] = await world.turn({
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
    expect(busy.text).toMatch(/touched: b.txt\n.*command running when it stopped: sleep 600.*> Now testing/s);
    expect(inProcess).toMatchObject({ isError: true, results: [{ status: "timed_out" }] });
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

    const doomed = { resume: inProcess.results[0].resumeHandle, goal: "break" };
    expect((await world.delegate(doomed)).status).toBe("failed");
    expect(await refusal(doomed)).toContain("ended when its child failed");
    expect((await world.pi.stats()).cost).toBeCloseTo(world.model.billed.cost, 9);
  });

  test.for(["process", "in-process"])(
    "the command of a suspended master's %s worker ends",
    async (runtime, context) => {
      const world = await createWorld({ child: () => use("bash", { command: "sleep 604" }) });
      context.onTestFinished(world.close);
      const isWorking = () => world.strays().some(({ command }) => command === "sleep 604");
      const results = world.turn({ calls: [call(runtime, { profile: "worker", goal: "work" })] });
      await until(isWorking);
      world.pi.kill("SIGSTOP");
      await vi.waitUntil(() => !isWorking(), { timeout: 90_000, interval: 1000 });
      world.pi.kill("SIGCONT");
      expect((await results)[0].results).toMatchObject([{ status: "timed_out", toolCalls: 1 }]);
      await expectNothingLeft(world);
    },
  );

  test("print mode gives up on a pane whose start hangs and on one whose Pi is stopped, and ends them", async (context) => {
    const { world, tmux } = await startInTmux(context);
    await world.pi.stop();
    world.child = byGoal({ freeze: use("bash", { command: "kill -STOP $PPID; sleep 605" }) });
    const lanes = [
      { profile: "reviewer", goal: "wedged" },
      { profile: "worker", goal: "freeze" },
    ];
    world.masterReplies.push({ calls: [call("pane", ...lanes)] });
    await runPi(world.sandbox, ["-e", extensionEntry, "-p", "MASTER"], { env: inside(tmux) });
    const [{ text }] = world.masterRequests().at(-1).toolResults;
    expect(text).toMatch(/: failed .*The pane did not finish starting within 38 s/s);
    expect(text).toMatch(/: timed_out .*No final answer within 30 s, and the pane did not respond/s);
    await expectNothingLeft(world);
  });

  test("a script gives up on a pane's turn that has no deadline, and the result comes later", async (context) => {
    const answer = gate("At last.");
    const child = byGoal({ endless: answer.step });
    const { world } = await startInTmux(context, { child, args: ["--tools", "+dede_workflow"] });
    const [{ handle }] = (await world.delegate({ goal: "endless" }, { runtime: "pane" })).results;
    await answer.reached;
    const script = `export const meta = { name: "join", description: "Joins a turn" };
      return await agent("more", { continueFrom: "${handle}", timeoutSeconds: 30 });`;
    expect((await world.call("dede_workflow", { script })).text).toContain("gave up after waiting 38 s for the pane");
    answer.open();
    expect((await resultFor(world, "endless")).finalText).toBe("At last.\n\nAnswer to: more");
  });
});
