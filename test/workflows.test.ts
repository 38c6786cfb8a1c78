import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import type { Script } from "../scripts/harness/model.ts";
import type { WorkflowState } from "../src/contract/workflow-state.ts";
import { byGoal, gate, use } from "./support/children.ts";
import { expectRepeated } from "./support/forks.ts";
import { isDelivery } from "./support/runtimes.ts";
import { expectNothingLeft, goalOf, never, shareWorld, startWorld, type World } from "./support/world.ts";

const META = 'export const meta = { name: "demo", description: "A demo" };\n';
/** Gives scripts `quick`, an agent that costs no process. A body starts at line 2. */
const scriptOf = (body: string): string =>
  `${META.trim()} const quick = (goal, more) => agent(goal, { runtime: "in-process", ...more });\n${body}`;
const echo: Script = (request) => `re: ${goalOf(request)}`;

async function run(world: World, request: object) {
  const result = await world.call("dede_workflow", request);
  const { workflow: state } = result as unknown as { workflow: WorkflowState };
  return { ...result, state, json: () => JSON.parse(state.value ?? result.text) };
}

async function command({ pi }: World, line: string): Promise<string> {
  await pi.prompt(`/dede ${line}`);
  return String(pi.notices.at(-1));
}

/** Runs a saved workflow as a person does, and gives the message that it leaves in the session. */
async function runByHand(world: World, line: string): Promise<string> {
  const delivery = world.pi.waitFor(isDelivery);
  await command(world, `run ${line}`);
  return JSON.stringify(await delivery);
}

describe("with --tools +dede_workflow", () => {
  const world = shareWorld({
    args: ["--tools", "+dede_workflow,+codemode"],
    git: true,
    files: { "sum.js": "export const sum = (a, b) => a + b;\n" },
  });
  const script = (body: string, more: object = {}) => run(world(), { script: scriptOf(body), ...more });
  const asked = (text: string) =>
    world()
      .childRequests()
      .filter((request) => goalOf(request).includes(text));
  beforeEach(() => {
    world().child = echo;
  });

  test("a script gets args, runs isolated agents by phase, and its cost is in Pi's total", async () => {
    const { pi, model } = world();
    const body = `phase("Ask"); return parallel(args.words.map((word) => () => quick(word)));`;
    for (const args of ['{"words":["one","two"]}', { words: ["one", "two"] }]) {
      const { json, text, isError } = await script(body, { args });
      expect([json(), isError]).toEqual([["re: one", "re: two"], false]);
      expect(text).toMatch(/^Workflow succeeded after .*: 2 agents, 0 failed; \$0\.\d+/);
    }
    expect(JSON.stringify(asked("one")[0]?.body)).not.toContain("MASTER");
    expect(JSON.stringify(pi.events.filter(({ type }) => type === "tool_execution_update"))).toContain('"running"');
    expect((await pi.stats()).cost).toBeCloseTo(model.billed.cost, 9);
  });

  test("a schema lifts the word limit, and gives the same child three tries", async () => {
    world().child = ({ messages }) => {
      const tries = messages.filter(({ role }) => role === "user");
      return tries[0]?.text.includes("Learn") ? String(["Seven.", '{"n":"7"}', '{"n":7}'][tries.length - 1]) : "No.";
    };
    const { json, state } = await script(`
      const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
      return [await quick("Learn", { schema }), await quick("Refuse", { schema })];`);
    expect([json(), state.failed]).toEqual([[{ n: 7 }, null], 1]);
    expect(asked("Learn")[0]?.lastUser).toMatch(/word limit .* not apply/);
    expect(asked("does not fit the schema")).toHaveLength(4);
    expect(asked("n must be integer")).toHaveLength(1);
  });

  test.each([
    ["^(a+)+$", "took too long"],
    ["(", "Invalid regular expression"],
  ])("a schema with the pattern %s ends the run at its line, and the master goes on", async (pattern, cause) => {
    world().child = () => `"${"a".repeat(64)}!"`;
    const { state } = await script(
      `await agent("Spell", { runtime: "in-process", schema: { type: "string", pattern: "${pattern}" } });`,
    );
    expect(state.error).toEqual({ line: 2, message: expect.stringContaining(cause) });
  });

  test("no agent starts once the budget is spent", async () => {
    world().child = () => ({ text: "Paid", usage: { output: 60 } });
    const body = `return [await quick("Pay"), await quick("Pay"), await quick("Pay"), budget.remaining()];`;
    const { json, text } = await script(body, { budget: 100 });
    expect(json()).toEqual(["Paid", "Paid", null, 0]);
    expect(text).toContain("The budget of 100 is spent.");
    expect(asked("Pay")).toHaveLength(2);
  });

  test.each([
    ["null.field;", /Error at line 3:\n> TypeError/],
    ['await agent("Next", { profile: "reviwer" });', /Error at line 3:\n> agent\(\): profile must be one of scout/],
    [
      'await agent("Next", { model: "nobody/none" });',
      /Error at line 3:\n> agent\(\): model "nobody\/none" is unknown/,
    ],
  ])("the error in %s keeps the answers so far", async (line, error) => {
    const { text, isError } = await script(`await quick("Keep this");\n${line}`);
    expect([text, isError]).toEqual([expect.stringMatching(error), true]);
    expect(text).toContain("> re: Keep this");
  });

  test("a label can be continued after many other agents, and the master keeps its own handles", async () => {
    const { results } = await world().delegate({ id: "own", goal: "Mine" }, { runtime: "in-process" });
    const { state } = await script(`
      await quick("First", { label: "first" });
      await pipeline([...Array(13).keys()], (n) => quick("Filler " + n));
      return agent("Again", { continueFrom: "first" });`);
    expect(state.error ?? state.value).toBe("re: Again");
    expect(asked("Again")[0]?.messages.map(({ text }) => text)).toContain("re: First");
    const later = await world().delegate({ id: "own", continueFrom: results[0]?.continuationHandle, goal: "More" });
    expect(later.text).toContain("> re: More");
  });

  test("workers take turns through the writer lease, while a scout runs beside them", async () => {
    const scouted = world().model.waitFor((request) => goalOf(request) === "Watch");
    world().child = async (request) => {
      const goal = goalOf(request);
      if (goal === "Watch" || request.toolResults.length > 0) return "Done";
      await scouted;
      return { calls: [{ name: "bash", args: { command: "true" } }] };
    };
    const before = world().childRequests().length;
    await script(`await parallel([
      () => quick("Write A", { profile: "worker" }), () => quick("Write B", { profile: "worker" }), () => quick("Watch")]);`);
    const goals = world().childRequests().slice(before).map(goalOf);
    expect(goals.filter((goal) => goal !== "Watch")).toEqual(["Write A", "Write A", "Write B", "Write B"]);
  });

  test("Esc stops a script that spins, and its child's command", async () => {
    world().child = (request) =>
      goalOf(request) === "Sit"
        ? { calls: [{ name: "bash", args: { command: "touch ../sitting; sleep 600" } }] }
        : "Ok";
    const running = script(`agent("Sit", { profile: "worker" }); await quick("Then spin"); log("spinning"); for (;;);`);
    await world().pi.waitFor(
      (event) => event.type === "tool_execution_update" && /"log":\["spinning/.test(JSON.stringify(event)),
    );
    await expect.poll(() => existsSync(join(world().sandbox.root, "sitting")), { timeout: 30_000 }).toBe(true);
    await world().pi.abort();
    const { state } = await running;
    expect([state.status, ...state.agents.map(({ status }) => status)]).toEqual([
      "cancelled",
      "cancelled",
      "succeeded",
    ]);
    await expectNothingLeft(world());
  });

  test("saveAs keeps a script for later, inside its folder, and never over another", async () => {
    const file = join(world().sandbox.agentDir, "workflows", "greet.js");
    expect((await script("return 'Hello ' + args;", { saveAs: "greet", args: "you" })).text).toContain(
      `Saved as ${file}`,
    );
    expect((await run(world(), { name: "greet", args: "again" })).state.value).toBe("Hello again");
    for (const [saveAs, why] of [
      ["greet", "a different workflow of that name"],
      ["review-changes", "a different workflow of that name"],
      ["../greet", "cannot name a workflow"],
    ])
      expect(await script("return 1;", { saveAs })).toMatchObject({
        isError: true,
        text: expect.stringContaining(String(why)),
      });
    expect(readFileSync(file, "utf8")).toContain("Hello");
    expect((await run(world(), { name: "greet", script: scriptOf("return 1;") })).state.value).toBe("1");
    expect((await run(world(), {})).text).toContain("Give script, or the name");
  });

  test("implement-review-fix has the same worker mend what the reviewer saw in the diff", async () => {
    const write = (content: string) => ({ calls: [{ name: "write", args: { path: "sum.js", content } }] });
    world().child = (request) => {
      const [goal, result] = [goalOf(request), request.toolResults[0]];
      if (goal.startsWith("Review"))
        return result
          ? JSON.stringify({ problems: result.text.includes("a - b") ? ["sum.js:1 subtracts"] : [] })
          : { calls: [{ name: "git", args: { command: "git diff HEAD" } }] };
      return result ? "Changed sum.js" : write(goal.includes("subtracts") ? "a + b + c\n" : "a - b + c\n");
    };
    const { json, state } = await run(world(), { name: "implement-review-fix", args: "Add a third term" });
    expect(json().outcome).toBe("approved");
    expect(state.agents.map(({ label }) => label)).toEqual(["implement", "review 1", "fix 1", "review 2"]);
    expect(state.agents[2]?.sessionId).toBe(state.agents[0]?.sessionId);
    expect(readFileSync(join(world().sandbox.project, "sum.js"), "utf8")).toBe("a + b + c\n");
  });

  test("review-changes finds the changed files with git, and keeps the findings that survive", async () => {
    world().sandbox.write("sum.js", "broken\n");
    const finding = (problem: string) => ({ file: "sum.js", line: 1, severity: "high", problem });
    world().child = (request) => {
      const [goal, result] = [goalOf(request), request.toolResults[0]];
      if (goal.startsWith("List"))
        return result
          ? JSON.stringify({ files: result.text.trim().split("\n") })
          : { calls: [{ name: "git", args: { command: "git diff --name-only HEAD" } }] };
      if (goal.startsWith("Review")) return JSON.stringify({ findings: [finding("No export"), finding("Imagined")] });
      return JSON.stringify({ real: goal.includes("No export"), why: "Seen" });
    };
    const { json, state } = await run(world(), { name: "review-changes" });
    expect(state.agents[1]?.label).toBe("review sum.js");
    expect(json()).toEqual({
      confirmed: [{ ...finding("No export"), why: "Seen" }],
      unverified: [],
      refuted: 1,
      notReviewed: [],
    });
  });

  test("a codemode script gets dede_delegate's results as values, also when a lane fails", async () => {
    world().child = (request) => (goalOf(request) === "Fail" ? { error: { status: 400, message: "Nope" } } : "Yes");
    const code = `
      const ask = async (goal) => {
        const { status, results: [lane] } = await tools.dede_delegate({ objective: "Test", runtime: "in-process", agents: [{ id: "a", goal }] });
        return [status, lane.finalText, lane.contextMode, /^dede_/.test(lane.continuationHandle)].join("|");
      };
      return [await ask("Answer"), await ask("Fail")];`;
    const { text } = await world().call("codemode", { code });
    expect(text).toMatch(/\["succeeded\|Yes\|\w+\|true","failed\|\|\w+\|false"\]/);
    expect((await world().pi.stats()).cost).toBeCloseTo(world().model.billed.cost, 9);
  });

  test("a background run is listed, and its result wakes the master once", async () => {
    const answer = Promise.withResolvers<string>();
    world().child = () => answer.promise;
    const { text } = await script(`phase("Wait"); return quick("Take your time");`, { background: true });
    const [handle] = /flow_\w+/.exec(text) ?? [];
    await world().model.waitFor((request) => goalOf(request) === "Take your time");
    expect((await world().call("dede_agents", { action: "list" })).text).toMatch(`demo (${handle}): running`);
    const settled = world().pi.waitFor(({ type }) => type === "agent_settled");
    const before = world().model.requests.length;
    answer.resolve("Worth the wait");
    await settled;
    const since = world().model.requests.slice(before);
    expect(since.map(({ lastUser }) => lastUser)).toEqual([expect.stringContaining("> Worth the wait")]);
    expect((await world().call("dede_agents", { action: "read", handle })).text).toContain("> Worth the wait");
  });

  test("a background run that the master reads is not delivered again", async () => {
    const reading = Promise.withResolvers<object>();
    world().masterReplies.push(
      use("dede_workflow", { script: scriptOf('return "Read " + "once";'), background: true }),
      reading.promise,
    );
    const turn = world().pi.prompt("MASTER");
    const started = await world().pi.waitFor((event) => event.type === "tool_execution_end");
    const { handle } = started.result.details;
    await expect.poll(() => command(world(), "list"), { timeout: 30_000 }).toContain(`(${handle}): closed`);
    reading.resolve(use("dede_agents", { action: "read", handle }));
    await turn;
    await world().pi.prompt("MASTER");
    expect(JSON.stringify(world().masterRequests().at(-1).messages).split("> Read once")).toHaveLength(2);
  });

  test("a background run forks the request that started it, after the master's turn has ended", async () => {
    const first = gate();
    world().child = byGoal({ First: first.step });
    const masters = world().masterRequests().length;
    await script(`await quick("First"); return quick("Late fork", { contextMode: "fork" });`, { background: true });
    const settled = world().pi.waitFor(({ type }) => type === "agent_settled");
    first.open();
    await settled;
    expectRepeated(world().masterRequests()[masters], asked("Late fork")[0]);
  });

  test.each(["the model", "a person"])("%s can stop a background run, which does not wake the master", async (who) => {
    world().child = () => never;
    const { text } = await script(`return quick("Stopped by ${who}");`, { background: true });
    const [handle] = /flow_\w+/.exec(text) ?? [];
    const { closed } = await world().model.waitFor((request) => goalOf(request) === `Stopped by ${who}`);
    const delivery = world().pi.waitFor(isDelivery);
    if (who === "a person") await command(world(), `stop ${handle}`);
    else await world().call("dede_agents", { action: "stop", handle });
    await closed;
    expect(JSON.stringify(await delivery)).toContain("Workflow cancelled");
    expect((await world().pi.state()).isStreaming).toBe(false);
    await expectNothingLeft(world());
  });

  test("quitting ends a background run, which is reported once on return", async () => {
    world().child = () => never;
    await script(`agent("Outlive"); for (;;);`, { background: true });
    await world().model.waitFor((request) => goalOf(request) === "Outlive");
    const reports = async () => (await world().pi.entries()).filter(({ type }) => type === "custom_message");
    const before = (await reports()).length;
    await world().pi.stop();
    await expectNothingLeft(world());
    await world().start({ args: ["-c"] });
    await expect.poll(async () => JSON.stringify((await reports()).slice(before))).toMatch(/cancelled|interrupted/);
    expect(await reports()).toHaveLength(before + 1);
  });
});

describe("in a project with its own workflow", () => {
  const files = { ".pi/workflows/ours.js": scriptOf("return quick('Project says ' + args.word);") };

  test("the tool is off until it is turned on, and the project's script needs trust", async () => {
    const world = await startWorld({ files, child: echo });
    const tools = async () => {
      await world.pi.prompt("MASTER hello");
      return JSON.stringify(world.masterRequests().at(-1)?.tools);
    };
    expect(await tools()).not.toContain("dede_workflow");
    expect(await command(world, "run ours")).toContain("this project is not trusted");
    expect(await command(world, "run nothing")).toContain("Known: implement-review-fix, review-changes.");
    await command(world, "workflow on");
    expect(await tools()).toContain("dede_workflow");
    expect((await run(world, { name: "ours" })).text).toContain("this project is not trusted");
    expect((await run(world, { script: scriptOf("return workflow('ours');") })).text).toContain("not trusted");
    await command(world, "workflow off");
    expect(await tools()).not.toContain("dede_workflow");
    expect(world.childRequests()).toEqual([]);
  });

  test("under trust /dede run needs no master's turn, and a master without a shell runs only saved scripts", async () => {
    const world = await startWorld({ files, child: echo, args: ["--approve", "--tools", "read,dede_workflow"] });
    expect(await runByHand(world, 'ours {"word": "hi"}')).toContain("re: Project says hi");
    expect(world.model.requests.map(goalOf)).toEqual(["Project says hi"]);
    const [, kept] = /the result is also in (.*)/.exec(world.pi.notices.join("\n"));
    expect(readFileSync(kept, "utf8")).toContain("re: Project says hi");

    expect((await run(world, { name: "ours", args: { word: "yes" } })).state.value).toBe("re: Project says yes");
    const written = await run(world, { script: scriptOf("return 1;"), saveAs: "smuggled" });
    expect(written.text).toContain("a master without a shell");
    expect(existsSync(join(world.sandbox.agentDir, "workflows"))).toBe(false);
    const writing = await run(world, { name: "implement-review-fix", args: "Change it" });
    expect(writing.state).toMatchObject({ status: "failed", error: { message: expect.stringContaining("master") } });
  });
});
