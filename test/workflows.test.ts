import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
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
const TOOLS = ["--tools", "+dede_workflow,+codemode"];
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
    args: TOOLS,
    git: true,
    files: { "../home/.pi/agent/agents/poet.md": "---\ndescription: Writes verse\n---\nAnswer in verse.\n" },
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
    ['await agent("Next", { profile: "reviwer" });', /Error at line 3:\n> agent\(\): there is no profile "reviwer"/],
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

  test("a script uses a role, goes on from a failed agent, and reads its facts", async () => {
    world().child = (request) =>
      goalOf(request) === "Stumble" ? { error: { status: 400, message: "No credit." } } : echo(request);
    const { json } = await script(`
      await quick("Stumble", { label: "first", profile: "poet" });
      const { status, errorMessage, handle } = facts("first");
      return [status, errorMessage, await quick("By label", { startFrom: "first" }), await quick("By handle", { startFrom: handle })];`);
    expect(json()).toEqual(["failed", expect.stringContaining("No credit."), "re: By label", "re: By handle"]);
    for (const [request] of ["By label", "By handle"].map(asked))
      expect(`${request?.system} ${request?.messages[0]?.text}`).toMatch(/Answer in verse.*Stumble/s);
  });

  test("writers in worktrees work at once, and the result names the copy of the one that conflicts", async () => {
    const bothAsked = Promise.all(["Left", "Right"].map((goal) => world().model.waitFor((r) => goalOf(r) === goal)));
    world().child = async (request) => {
      await bothAsked;
      return request.toolResults.length > 0 ? "Done" : use("write", { path: "side.txt", content: goalOf(request) });
    };
    const { json, text } = await script(`
      await pipeline(["Left", "Right"], (label) => quick(label, { label, profile: "worker", worktree: true }));
      return pipeline(["Left", "Right"], async (of) => [facts(of).landing.applied, (await changes({ of })).files[0].diff]);`);
    const [[left, leftDiff], [right, rightDiff]] = json();
    expect([left, leftDiff, rightDiff]).toEqual([
      !right,
      expect.stringMatching(/\+Left/),
      expect.stringMatching(/\+Right/),
    ]);
    expect(readFileSync(join(world().sandbox.project, "side.txt"), "utf8")).toBe(left ? "Left" : "Right");
    expect(text).toMatch(/but check this, dede_\w+\] 1 file \+1 -0; NOT applied: kept in \/.*conflict in side\.txt/);
  });

  test("a valid JSON answer is read at the first try, whatever it looks like, and a draft never is", async () => {
    const call = '{"name":"read","arguments":{"path":"a.ts"}}';
    const report = `${"The loop is wrong for an empty list, and so is its caller. ".repeat(5)}It opens with for (;;) {\nx`;
    const steps = {
      Bare: [call],
      Fenced: [`\`\`\`json\n${call}\n\`\`\``],
      Sentence: [`I will use this. ${call}`],
      Reasoning: [`<think>Maybe {"name":"draft"}</think>${call}`],
      Draft: [`At first:\n{"name":"draft"}\nFinal answer:\n${call}`],
      Report: [use("ls", {}, report), call],
    };
    world().child = (request) => steps[goalOf(request).split("\n")[0]]?.[request.toolResults.length] ?? "Asked again";
    const before = world().childRequests().length;
    const { json } = await script(
      `return pipeline(args, (goal) => quick(goal, { schema: { type: "object", required: ["name"] } }));`,
      { args: Object.keys(steps) },
    );
    expect(json()).toEqual(Object.keys(steps).map(() => JSON.parse(call)));
    expect(world().childRequests().length - before).toBe(Object.values(steps).flat().length);
  });

  test("a run whose every agent fails is an error, whatever the script returns", async () => {
    world().child = () => ({ error: { status: 400, message: "No credit." } });
    const { text, isError } = await script(`await pipeline(["a", "b"], (goal) => quick(goal)); return "All clear";`);
    expect([isError, text]).toEqual([
      true,
      expect.stringMatching(/^Workflow failed.*No agent gave an answer.*No credit/s),
    ]);
  });

  test("maxCost stops an agent, its tries for a schema and then all others, and the script keeps what it has", async () => {
    const { pi, sandbox } = world();
    const cost = { text: "Dear", usage: { output: 100_000 } };
    const session = (await pi.stats()).cost + 4;
    const config = sandbox.write(
      join(sandbox.agentDir, "pi-dede.json"),
      JSON.stringify({ maxCost: { lane: 1, session } }),
    );
    onTestFinished(() => rmSync(config));
    world().child = (request) => (goalOf(request) === "Toil" ? { ...cost, ...use("ls", {}) } : cost);
    const before = world().childRequests().length;
    const { json } = await script(`
      const answers = [await quick("Toil"), await quick("Shape", { schema: { type: "object" } })];
      for (let more = 0; more < 4; more++) answers.push(await quick("Spend"));
      return [answers.at(2), ...[1, 2, 6].map((n) => answers[n - 1] ?? facts("agent-" + n).errorMessage)];`);
    expect(json()).toEqual([
      "Dear",
      expect.stringContaining("stopped at the lane's cost limit"),
      expect.stringContaining("not asked again"),
      expect.stringContaining("the session's cost limit"),
    ]);
    expect(
      world()
        .childRequests()
        .slice(before)
        .filter((request) => goalOf(request) === "Spend").length,
    ).toBeLessThan(3);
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
    await expect.poll(() => command(world(), "list"), { timeout: 30_000 }).toContain(`(${handle}): succeeded`);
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
    await world().start({ args: ["-c", ...TOOLS] });
    await expect.poll(async () => JSON.stringify((await reports()).slice(before))).toMatch(/cancelled|interrupted/);
    expect(await reports()).toHaveLength(before + 1);
  });

  test("a master that is killed during a background run has its cost and its finished answers on return", async () => {
    const { model } = world();
    const unbooked = async () => model.billed.cost - (await world().pi.stats()).cost;
    const before = await unbooked();
    world().child = byGoal({ Finish: "Worth keeping", Linger: [use("ls", {}), () => never] });
    await script(`await quick("Finish"); await quick("Linger");`, { background: true });
    await model.waitFor((request) => goalOf(request) === "Linger" && request.toolResults.length > 0);
    const known = (await world().pi.entries()).length;
    world().pi.kill("SIGKILL");
    await world().pi.exited;
    await world().start({ args: ["-c", ...TOOLS] });
    const news = async () => JSON.stringify((await world().pi.entries()).slice(known));
    await expect
      .poll(news, { timeout: 30_000 })
      .toMatch(/was interrupted.*\[agent-1: succeeded.*> Worth keeping.*\[agent-2: failed/);
    expect(await unbooked()).toBeCloseTo(before, 9);
    await expectNothingLeft(world());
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
    expect(await command(world, "run")).toMatch(/^review-changes\n +Review uncommitted.*Not trusted yet, .*: ours\./ms);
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
