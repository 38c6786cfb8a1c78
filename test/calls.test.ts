import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { expectNothingLeft, goalOf, shareWorld, startWorld } from "./support/world.ts";

const isolated = { context: { forkMinTokens: 1e9 } };
const inProcess = { runtime: "in-process" };

test("three lanes answer in request order, in sessions of their own, and leave nothing behind", async () => {
  const world = await startWorld({ git: true, files: { "a.txt": "alpha", "AGENTS.md": "Project rule 7." } });
  const { sandbox, model, pi } = world;
  const settings = readFileSync(join(sandbox.agentDir, "settings.json"), "utf8");
  world.child = byGoal({
    first: [
      use("read", { path: "a.txt" }),
      async (request) => {
        await model.waitFor((other) => goalOf(other) === "third");
        return echoTools(request);
      },
    ],
  });

  const result = await world.delegate(
    [
      { id: "one", profile: "scout", goal: "first" },
      { id: "two", profile: "reviewer", model: "resp/cheap", thinking: "high", goal: "second" },
      { id: "three", profile: "worker", model: "comp/cheap", systemPrompt: "Prefer tabs.", goal: "third" },
    ],
    { sharedContext: "Everyone needs this." },
  );

  expect(result).toMatchObject({ version: 2, status: "succeeded", isError: false });
  expect(result.results).toMatchObject([
    { id: "one", finalText: "alpha", model: "anth/main", thinking: "low", toolCalls: 1, timeoutSeconds: 180 },
    { id: "two", model: "resp/cheap", thinking: "high", contextMode: "isolated" },
    { id: "three", model: "comp/cheap", thinking: "medium" },
  ]);
  for (const lane of result.results) {
    expect(lane.continuationHandle).toMatch(/^dede_[a-z0-9]{10}$/);
    expect(result.text).toContain(`continueFrom: ${lane.continuationHandle}\nsession: ${lane.sessionId}`);
  }

  const [scout, reviewer, worker] = ["first", "second", "third"].map((goal) =>
    world.childRequests().find((request) => goalOf(request) === goal),
  );
  expect(scout.tools.toSorted()).toEqual(["find", "grep", "ls", "read"]);
  expect(reviewer.tools.toSorted()).toEqual(["find", "git", "grep", "ls", "read"]);
  expect(worker.tools.toSorted()).toEqual(["bash", "edit", "find", "grep", "ls", "read", "write"]);
  expect(reviewer.body.reasoning.effort).toBe("high");
  for (const word of ["You are a scout", "400 words", "Project rule 7."]) expect(scout.system).toContain(word);
  expect(worker.system).toMatch(/Changed files, Checks.*Risks.*Prefer tabs/s);
  expect(scout.lastUser).toContain("Everyone needs this.");

  const { tokens, cost } = await pi.stats();
  expect(tokens.total).toBe(model.billed.total);
  expect(cost).toBeCloseTo(model.billed.cost, 9);
  const booked = (await pi.entries()).flatMap((entry) => (entry.type === "usage" ? entry.provider : []));
  expect(booked.toSorted()).toEqual(["anth", "comp", "resp"]);

  await expectNothingLeft(world);
  expect(readFileSync(join(sandbox.agentDir, "settings.json"), "utf8")).toBe(settings);
  expect(execFileSync("git", ["status", "--short"], { cwd: sandbox.project, encoding: "utf8" })).toBe("");

  const master = await pi.state();
  await pi.stop();
  expect((await (await world.start({ args: ["-c"] })).state()).sessionId).toBe(master.sessionId);
  const child = await world.start({ args: ["--session", result.results[0].sessionId] });
  expect(await child.state()).toMatchObject({ sessionName: "dede: one" });
  expect(await child.send({ type: "get_last_assistant_text" })).toEqual({ text: "alpha" });
  expect(readFileSync(result.results[0].sessionFile, "utf8")).toContain(`"parentSession":"${master.sessionFile}"`);
});

test("print and JSON mode get the answer and exit", async () => {
  const world = await startWorld();
  for (const mode of [["-p"], ["--mode", "json"]]) {
    const call = { objective: "Test", agents: [{ id: "a", goal: "look" }] };
    world.masterReplies.push(use("dede_delegate", call), "All done.");
    const { stdout, stderr, exitCode } = await runPi(world.sandbox, ["-e", extensionEntry, ...mode, "MASTER"]);
    expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
    expect(stdout).toContain("All done.");
    expect(world.masterRequests().at(-1).toolResults[0].text).toContain("> Answer to: look");
  }
  await expectNothingLeft(world);
});

describe("calls as models write them", () => {
  const world = shareWorld({ config: isolated });
  const run = (call: object) => world().call("dede_delegate", { objective: "Test", ...inProcess, ...call });

  async function refusalOf(lanes: object | object[], call: object = {}) {
    const before = world().childRequests().length;
    const result = await world().delegate(lanes, call);
    expect(result.isError).toBe(true);
    expect(world().childRequests()).toHaveLength(before);
    return result.text;
  }

  test("a fresh session declares two tools of ours, in a schema that every provider takes", async () => {
    await world().pi.prompt("MASTER");
    const [{ tools, body }] = world().masterRequests();
    expect(tools.filter((name) => name.startsWith("dede"))).toEqual(["dede_delegate", "dede_agents"]);
    const { description, input_schema: schema } = body.tools.find(({ name }) => name === "dede_delegate");
    expect(description).toMatch(/Use it.*not for.*A goal must stand alone unless its lane asks for fork/);
    expect(description).not.toContain("More profiles");
    const check = (node) => {
      expect(node.type).toBeTypeOf("string");
      for (const word of ["anyOf", "oneOf", "const", "if", "pattern", "patternProperties"])
        expect(node).not.toHaveProperty(word);
      for (const inner of [...Object.values(node.properties ?? {}), node.items ?? []].flat()) check(inner);
    };
    check(schema);
  });

  test.each([
    ["JSON text", JSON.stringify([{ id: "a", goal: '{"looks":"like JSON"}', timeoutSeconds: "60" }])],
    ["one object", { id: "a", goal: '{"looks":"like JSON"}', timeoutSeconds: "60" }],
  ])("agents as %s runs, and its goal stays text", async (_, agents) => {
    const { results } = await run({ agents });
    expect(results).toMatchObject([{ timeoutSeconds: 60, finalText: 'Answer to: {"looks":"like JSON"}' }]);
  });

  test("blanks count as absent", async () => {
    const blanks = { model: "", thinking: " ", env: {}, tools: [], timeoutSeconds: 0, toolPreset: null };
    const agents = [{ id: "a", goal: "go", ...blanks, continueFrom: "none", resume: "", unknown: null }, blanks];
    const { results } = await run({ agents, sharedContext: null, timeoutSeconds: 0, background: "" });
    expect(results).toMatchObject([{ status: "succeeded", profile: "custom", tools: ["read", "grep", "find", "ls"] }]);
  });

  test("letter case and ids are tidied", async () => {
    const { results } = await run({
      agents: [
        { id: "Auth_Flow", profile: "Scout", thinking: "LOW", tools: ["Read"], goal: "one" },
        { toolPreset: "none", goal: "two" },
      ],
    });
    expect(results).toMatchObject([
      { id: "auth-flow", profile: "scout", thinking: "low", tools: ["read"], status: "succeeded" },
      { id: "lane-2", tools: [], status: "succeeded" },
    ]);
    expect(world().model.requests.findLast((request) => goalOf(request) === "two").tools).toEqual([]);
  });

  test("a call in another tool's words runs, and a worker that asks for no tools has none", async () => {
    const tasks = [
      { subagent_type: "Explore", description: "Look", prompt: "seek", timeout_seconds: 60, tools: ["Glob"] },
      { agent: "worker", task: "think", tools: "none" },
    ];
    const { results } = await world().call("dede_delegate", { ...inProcess, tasks });
    expect(results).toMatchObject([
      { profile: "scout", tools: ["find"], timeoutSeconds: 60, finalText: "Answer to: seek" },
      { profile: "worker", tools: [], finalText: "Answer to: think" },
    ]);
    expect(world().model.requests.findLast((request) => goalOf(request) === "think").tools).toEqual([]);
  });

  test("two children can be given the same follow-up", async () => {
    const { results } = await run({ agents: [{ goal: "here" }, { goal: "there" }] });
    const agents = results.map(({ handle }) => ({ continueFrom: handle, goal: "List the risks you saw" }));
    expect(await run({ agents })).toMatchObject({ status: "succeeded", results: { length: 2 } });
  });

  test("a goal that looks like a command stays text", async () => {
    const goals = ["/dede list", "!touch made", "@AGENTS.md"];
    const { results } = await run({ runtime: "process", agents: goals.map((goal) => ({ goal })) });
    expect(results.map(({ finalText }) => finalText)).toEqual(goals.map((goal) => `Answer to: ${goal}`));
  });

  test("one error names every fault, the allowed values and a valid call", async () => {
    const text = await refusalOf([
      { id: "a", profile: "reviwer", goal: "one" },
      { id: "b", priority: "high", model: "anth/mian", goal: "界".repeat(1400) },
      { id: "b", timeoutSeconds: 5, env: { PATH: "/x", https_proxy: "hush-hush" }, goal: "three" },
    ]);
    for (const part of [
      'no profile "reviwer". Nearest: reviewer (Reviews one',
      "priority is not a field",
      "4200 bytes of UTF-8; the limit is 4096",
      '"anth/mian" is unknown. Nearest usable: anth/main',
      "from 30 to 1800",
      "same id",
      "PATH is protected",
      "https_proxy is protected",
    ])
      expect(text).toContain(part);
    expect(text).not.toContain("hush-hush");
    const example = await run(JSON.parse(text.split("A valid call: ")[1]));
    expect(example.status).toBe("succeeded");
  });

  test.each([
    ["clones", [{ goal: "Find  the BUG" }, { goal: "find the bug" }], "are clones"],
    ["clones but for their labels", ["a", "b"].map((id) => ({ id, goal: `Lane ${id}: look` })), "are clones"],
    [
      "two writers",
      [
        { profile: "worker", goal: "a" },
        { tools: ["edit"], goal: "b" },
      ],
      "one writer",
    ],
    ["four lanes", ["a", "b", "c", "d"].map((goal) => ({ goal })), "has 4 lanes"],
    ["no lane", [], "agents is required"],
    ["an ambiguous model", { model: "cheap", goal: "a" }, "ambiguous. Choose from: anth/cheap"],
    ["a model without a key", { model: "anthropic/claude-haiku-4-5", goal: "a" }, "has no credentials"],
    ["tools beyond the preset", { toolPreset: "read-only", tools: ["bash"], goal: "a" }, "does not include bash"],
    ["a tool that nobody granted", { tools: ["web_search"], goal: "a" }, "Only the user can grant"],
    ["a long system prompt", { systemPrompt: "x".repeat(8193), goal: "a" }, "the limit is 8192"],
  ])("%s: refused", async (_, lanes, cause) => {
    expect(await refusalOf(lanes)).toContain(cause);
  });

  test("long answers are cut to the limits, with a private file of the whole", async () => {
    const answers = { line: "x".repeat(300_000), wide: "漢字".repeat(3400), tall: "row\n".repeat(5000).trim() };
    world().child = byGoal(answers);
    const { text, results } = await run({ agents: Object.keys(answers).map((goal) => ({ goal })) });
    expect(Buffer.byteLength(text)).toBeLessThanOrEqual(12 * 1024);
    for (const { goal, artifactPath, continuationHandle, finalText } of results) {
      expect(readFileSync(artifactPath, "utf8")).toBe(answers[goal]);
      expect(statSync(artifactPath).mode & 0o777).toBe(0o600);
      expect(artifactPath.startsWith(world().sandbox.agentDir)).toBe(true);
      expect(Buffer.byteLength(finalText)).toBeLessThanOrEqual(32 * 1024);
      for (const part of [artifactPath, continuationHandle]) expect(text).toContain(part);
    }
  });

  test("a tool-call id with odd characters does no harm", async () => {
    const args = { objective: "Test", agents: [{ goal: "odd" }] };
    const [result] = await world().turn({ calls: [{ name: "dede_delegate", id: "../a b|$(c)", args }] });
    expect(result.status).toBe("succeeded");
  });
});

test("the answer returns when nothing can be saved, and the result names the cause", async () => {
  const world = await startWorld({ child: () => "word ".repeat(2000) });
  world.sandbox.write(join(world.sandbox.agentDir, "dede"), "a file where the folder should be");
  const { status, text } = await world.delegate({ profile: "worker", goal: "go" }, inProcess);
  expect(status).toBe("succeeded");
  expect(text).toMatch(/> word word.*saving it failed: ENOTDIR/s);
});
