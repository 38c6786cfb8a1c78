import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { extensionEntry, piCommand } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, gate, use } from "./support/children.ts";
import { expectRepeated } from "./support/forks.ts";
import { startTmux } from "./support/multiplexers.ts";
import { outcomeOf } from "./support/runtimes.ts";
import { createWorld, goalOf, type World } from "./support/world.ts";

const GUARD = `export default (pi) => {
  pi.on("tool_call", ({ input }) => (JSON.stringify(input).includes("forbidden") ? { block: true, reason: "Guarded." } : undefined));
}`;

describe.each(["process", "in-process", "pane"])("a child in the %s runtime", (runtime) => {
  let world: World;
  let tmux: Awaited<ReturnType<typeof startTmux>>;
  const run = (lane: object) => outcomeOf(world, runtime, { id: "child", contextMode: "isolated", ...lane });
  const goOn = (continueFrom: string, goal: string) => outcomeOf(world, runtime, { id: "child", continueFrom, goal });
  const inProject = (name: string) => join(world.sandbox.project, name);

  beforeAll(async () => {
    tmux = await startTmux();
    const { TMUX, TMUX_PANE, TMUX_TMPDIR } = tmux.env;
    const files = { "a.txt": "alpha", "forbidden.txt": "private" };
    world = await createWorld({ env: { TMUX, TMUX_PANE, TMUX_TMPDIR }, files, installed: { "guard.ts": GUARD } });
  });
  afterEach(async () => {
    if (runtime === "pane") await world.pi.prompt("/dede stop child");
    const { tokens, cost } = await world.pi.stats();
    expect(tokens.total).toBe(world.model.billed.total);
    expect(cost).toBeCloseTo(world.model.billed.cost, 9);
  });
  afterAll(() => world.close().finally(tmux.stop));

  test("reads, obeys the person's guard, cannot write or delegate, and remembers in its next turn", async () => {
    const calls = [
      { name: "read", args: { path: "a.txt" } },
      { name: "read", args: { path: "forbidden.txt" } },
      { name: "write", args: { path: "made.txt", content: "x" } },
      { name: "bash", args: { command: "touch made.txt" } },
      { name: "dede_delegate", args: { objective: "o", agents: [{ id: "a", goal: "nested" }] } },
    ];
    world.child = byGoal({ look: [{ calls }, echoTools] });
    const first = await run({ profile: "scout", model: "resp/cheap", goal: "look" });
    expect(first).toMatchObject({ status: "succeeded", runtime, model: "resp/cheap", toolCalls: 5, filesTouched: [] });
    // Pi 1.9.1 words this refusal itself.
    const refused = expect.stringMatching(/is not available to this child|^Tool \w+ not found$/);
    expect(first.finalText.split("\n---\n")).toEqual(["alpha", "Guarded.", refused, refused, refused]);
    expect(existsSync(inProject("made.txt"))).toBe(false);

    const { continuationHandle, sessionId } = first;
    const second = await goOn(continuationHandle, "more");
    expect(second).toMatchObject({ finalText: "Answer to: more", continuationIndex: 1, continuationHandle, sessionId });
    const [before, after] = world.childRequests().slice(-2);
    expectRepeated(before, after);
    expect(after.lastUser).toContain("may have changed");
  });

  test("a worker's files are measured, and a Pi that it starts cannot delegate", async () => {
    const nested = `${piCommand().join(" ")} -e ${extensionEntry} -p 'Your goal:\nnested' </dev/null`;
    world.child = byGoal({
      // That Pi is the worker's command and no child, so nobody would book its cost.
      nested: { text: "Hello.", usage: { input: 0, output: 0 } },
      work: [
        use("write", { path: "new.txt", content: "made" }),
        use("bash", { command: nested }),
        "I changed nothing.",
      ],
    });
    const lane = await run({ profile: "worker", goal: "work" });
    expect(lane).toMatchObject({ status: "succeeded", filesTouched: ["new.txt"], toolCalls: 2 });
    expect(readFileSync(inProject("new.txt"), "utf8")).toBe("made");
    const { tools } = world.childRequests().find((request) => goalOf(request) === "nested");
    expect(tools).toEqual(["read", "bash", "edit", "write"]);
  });

  test("a provider error after an edit fails, with the cause, the file, the command and the partial text", async () => {
    world.child = byGoal({
      work: [
        use("write", { path: "half.txt", content: "x" }),
        use("bash", { command: "echo checking" }, "Half done."),
        { error: { status: 400, message: "Bad key scripted-key-1." } },
      ],
    });
    const lane = await run({ profile: "worker", goal: "work" });
    expect(lane).toMatchObject({ status: "failed", finalText: "Half done." });
    expect(lane.errorMessage).toBe("The model request failed: 400 Bad key [hidden].");
    expect(lane.text).toMatch(
      /1 file touched: half.txt\n.*\ncommands: echo checking: exit 0\npartial text:\n> Half done/,
    );
  });

  test("a steering message is read once, and its reply joins the answer", async () => {
    const held = gate("First part.");
    world.child = (request) => (goalOf(request) === "slow" ? held.step(request) : "Second part.");
    const from = world.pi.events.length;
    const started = await world.delegate(
      { id: "child", contextMode: "isolated", goal: "slow" },
      { runtime, background: true },
    );
    await held.reached;
    const steered = await world.delegate({ id: "child", continueFrom: started.results[0].handle, goal: "also this" });
    expect(steered.status).toBe("running");
    held.open();
    const isLast = (event) => JSON.stringify(event.message?.details?.results ?? "").includes("Second part.");
    const last = await world.pi.waitFor(isLast, from);
    await world.pi.waitFor(({ type }) => type === "agent_settled", world.pi.events.indexOf(last));
    expect(JSON.stringify(await world.pi.entries())).toContain("First part.");
    expect(world.childRequests().filter((request) => goalOf(request) === "also this")).toHaveLength(1);
  });

  test("a fork repeats the master's request, and searches with no shell", async () => {
    const calls = ["rg alpha", "touch made.txt", "ls forbidden.txt"].map((command) => ({
      name: "bash",
      args: { command },
    }));
    world.child = byGoal({ search: [{ calls }, echoTools] });
    const [masters, children] = [world.masterRequests().length, world.childRequests().length];
    const lane = await run({ contextMode: "fork", goal: "search" });
    expectRepeated(world.masterRequests()[masters], world.childRequests()[children]);
    expect(lane.finalText).toMatch(/^a.txt:alpha\s+---\nThe program touch is not available.*---\nGuarded.$/s);
    expect(existsSync(inProject("made.txt"))).toBe(false);
  });
});
