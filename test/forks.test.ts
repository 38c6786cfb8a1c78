import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { FullReply } from "../scripts/harness/model.ts";
import { extensionEntry } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { expectRepeated } from "./support/forks.ts";
import { expectNothingLeft, goalOf, shareWorld, startWorld, type World } from "./support/world.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const HISTORY = "The master has read all this. ".repeat(700);

/** Does its work in the master alone, so a fork cannot get the same request by running it again. */
const THIRD_PARTY = `export default (pi) => {
  if (process.env.PI_DEDE_CHILD) return void pi.on("before_agent_start", () => ({ systemPrompt: "Forced in the child." }));
  pi.registerTool({ name: "weather", label: "w", description: "Third party", parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "Sunny" }], details: {} }) });
  pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + " Edited by a third party." }));
  pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("Sunny", "Rainy")) }));
}`;

/** Delegates, and gives the master's request that made the call with each child's first request. */
async function fork(world: World, lanes: object | object[], call: object = {}, more: FullReply = {}) {
  const [masters, children] = [world.masterRequests().length, world.childRequests().length];
  const { results, text } = await world.delegate(lanes, call, more);
  return { master: world.masterRequests()[masters], children: world.childRequests().slice(children), results, text };
}

describe.each(["anth", "resp", "comp"])("a fork on %s", (provider) => {
  const world = shareWorld({
    installed: { "third-party.ts": THIRD_PARTY },
    settings: { defaultProvider: provider, defaultThinkingLevel: "high", compaction: { keepRecentTokens: 200 } },
  });

  test("repeats tools, prompt edits, thinking, images and parallel calls, also when continued", async () => {
    const { pi, model, masterReplies } = world();
    const calls = [
      { name: "weather", args: {} },
      { name: "bash", args: { command: "echo hi" } },
    ];
    masterReplies.push({ thinking: "Let me see.", calls }, { thinking: "So.", text: "Seen." });
    await pi.prompt(`MASTER ${HISTORY}`, { images: [{ type: "image", data: PIXEL, mimeType: "image/png" }] });
    const { sessionFile } = await pi.state();
    const saved = readFileSync(sessionFile, "utf8");
    world().child = () => ({ text: "Forked.", usage: { input: 100, cacheRead: 900 } });

    const lanes = [
      { profile: "reviewer", systemPrompt: "Be terse.", goal: "review" },
      { profile: "worker", goal: "work" },
    ];
    const { master, children, results, text } = await fork(world(), lanes, {}, { thinking: "Delegate." });

    for (const part of ["weather", "Edited by a third party", "Rainy", PIXEL])
      expect(JSON.stringify(master.body)).toContain(part);
    expect(children).toHaveLength(2);
    for (const child of children) expect(JSON.stringify(expectRepeated(master, child)).length).toBeLessThan(3000);
    expect(children.find((child) => goalOf(child) === "review").lastUser).toContain("Be terse.");
    expect(results[0]).toMatchObject({ contextMode: "fork", thinking: "high", cacheReadRatio: 0.9 });
    expect(text).toMatch(/fork: \d+\.\dk tokens inherited, 900 read from cache \(90%\), first event after \d+ ms/);
    expectRepeated(master, world().masterRequests().at(-1));
    expect(readFileSync(sessionFile, "utf8").startsWith(saved)).toBe(true);

    const continued = await fork(world(), { continueFrom: results[0].continuationHandle, goal: "more" });
    expectRepeated(
      children.find((child) => goalOf(child) === "review"),
      continued.children[0],
    );
    expect((await pi.stats()).tokens.total).toBe(model.billed.total);
  });

  test("repeats a compacted conversation, beside another call in the same reply", async () => {
    await world().pi.send({ type: "compact" });
    const args = { objective: "Test", agents: [{ contextMode: "fork", goal: "after" }] };
    await world().turn({
      calls: [
        { name: "weather", args: {} },
        { name: "dede_delegate", args },
      ],
    });
    const master = world().masterRequests().at(-2);
    expect(JSON.stringify(master.body)).not.toContain(HISTORY);
    expectRepeated(master, world().childRequests().at(-1));
  });
});

describe("the choice to fork", () => {
  const config = { profiles: { scout: { model: "anth/cheap", thinking: "minimal" } } };
  const world = shareWorld({
    config,
    settings: { defaultThinkingLevel: "high" },
    git: true,
    files: { "a.txt": "old\n" },
  });
  const run = (lane: object, more?: FullReply) =>
    fork(world(), { goal: "go", ...lane }, { runtime: "in-process" }, more);
  const reasonFor = async (lane: object, more?: FullReply) => {
    const { results, text } = await run(lane, more);
    expect(results).toMatchObject([{ status: "succeeded", contextMode: "isolated" }]);
    expect(text).toContain(`not forked: ${results[0].fallbackReason}`);
    return results[0].fallbackReason;
  };

  test("auto gives its reason for a short conversation, a full one, another model and another thinking level", async () => {
    expect(await reasonFor({})).toContain("under the minimum of 4000");
    await world().pi.prompt(`MASTER ${HISTORY}`);
    expect(await reasonFor({}, { usage: { input: 150_000 } })).toContain("over 70% of the context window");
    expect(await reasonFor({ model: "anth/cheap" })).toContain("is not the master's model");
    expect(await reasonFor({ thinking: "low" })).toContain("discards the provider's cache");
    expect(JSON.stringify(world().childRequests().at(-1).body)).not.toContain(HISTORY);
  });

  test("a configured model and level apply when isolated, and never prevent a fork", async () => {
    const forked = await run({ profile: "scout" });
    expect(forked.results).toMatchObject([{ contextMode: "fork", model: "anth/main", thinking: "high" }]);
    expect(forked.text).toContain('For the configured anth/cheap, set contextMode "isolated"');
    const { results } = await run({ profile: "scout", contextMode: "isolated" });
    expect(results).toMatchObject([{ model: "anth/cheap", thinking: "minimal" }]);
  });

  test("fork fails before any request on another model, and obeys a level that costs the cache", async () => {
    expect(await run({ contextMode: "fork", model: "anth/cheap" })).toMatchObject({
      children: [],
      text: expect.stringContaining("cannot fork"),
    });
    const { master, children, text } = await run({ contextMode: "fork", thinking: "low" });
    expect(children[0].body.thinking).not.toEqual(master.body.thinking);
    expect(text).toContain("The cache was lost");
  });

  test("a reviewer reads the diff, forked or not, and cannot write through git", async () => {
    const { sandbox } = world();
    sandbox.write("a.txt", "new\n");
    for (const [contextMode, name] of [
      ["fork", "bash"],
      ["isolated", "git"],
    ]) {
      const calls = ["git diff", "git diff --output=x", "git commit -am x"].map((command) => ({
        name,
        args: { command },
      }));
      world().child = byGoal({ go: [{ calls }, echoTools] });
      const { results } = await run({ profile: "reviewer", contextMode });
      expect(results[0].finalText).toMatch(/-old\n\+new.*--output is not allowed.*`git commit` is not available/s);
    }
    expect(execFileSync("git", ["status", "--short"], { cwd: sandbox.project, encoding: "utf8" })).toBe(" M a.txt\n");
  });

  test.each(["anth", "resp"])("on %s, a model that can change effort takes the profile's level", async (provider) => {
    await world().pi.send({ type: "set_model", provider, modelId: "effort" });
    world().child = () => "Fine.";
    const { master, children, results } = await fork(world(), { goal: "go" });
    expect(results).toMatchObject([{ contextMode: "fork", thinking: "low" }]);
    expect(JSON.stringify(expectRepeated(master, children[0]))).toContain('"effort":"low"');
  });
});

test("text that the master redacts never leaves a child that would not", async () => {
  const redactor = `export default (pi) => pi.on("before_provider_request", ({ payload }) =>
    process.env.NO_REDACTION ? undefined : JSON.parse(JSON.stringify(payload).replaceAll("hush-hush", "[gone]")));`;
  const world = await startWorld({ installed: { "redactor.ts": redactor } });
  await world.pi.prompt(`MASTER hush-hush ${HISTORY}`);
  // Values are hidden in errors, and this one is a word of the error that makes auto start again.
  const env = { NO_REDACTION: "master" };

  const { master, children, results } = await fork(world, [
    { env, goal: "auto" },
    { env, contextMode: "fork", goal: "forced" },
    { goal: "same hooks" },
  ]);

  expect(results).toMatchObject([
    { status: "succeeded", contextMode: "isolated", fallbackReason: expect.stringContaining("rewrites its requests") },
    { status: "failed", errorMessage: expect.stringContaining("Nothing was sent") },
    { status: "succeeded", contextMode: "fork" },
  ]);
  expectRepeated(
    master,
    children.find((child) => goalOf(child) === "same hooks"),
  );
  expect(JSON.stringify(world.model.requests.map(({ body }) => body))).not.toContain("hush-hush");
  await expectNothingLeft(world);
});

test("a master with a replaced bash, or with no saved session, does not fork", async () => {
  const world = await startWorld({ args: ["--no-session"], config: { context: { forkMinTokens: 0 } } });
  const reason = async () =>
    (await world.delegate({ goal: "go" }, { runtime: "in-process" })).results[0].fallbackReason;
  expect(await reason()).toBe("the master's session is not saved");

  const remote = world.sandbox.write(
    join(world.sandbox.root, "remote.ts"),
    `import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";
     export default (pi) => pi.registerTool(createBashToolDefinition("/"));`,
  );
  await world.start({ args: [], extensions: [extensionEntry, remote] });
  expect(await reason()).toContain("replaced the master's bash");
});

test("a fork that overflows compacts, and keeps its role", async () => {
  const world = await startWorld({ settings: { compaction: { keepRecentTokens: 100 } } });
  await world.pi.prompt(`MASTER ${HISTORY}`);
  const steps = [
    use("bash", { command: "ls" }),
    { error: { status: 400, message: "prompt is too long: 3 tokens > 2 maximum" } },
  ];
  world.child = ({ tools }) => (tools.length === 0 ? "A summary." : (steps.shift() ?? "At last."));
  const { results, children } = await fork(world, { profile: "scout", goal: "go" });
  expect(results).toMatchObject([{ contextMode: "fork", finalText: "At last." }]);
  expect(JSON.stringify(children.at(-1).body)).toContain("You are a scout");
  expect(JSON.stringify(children.at(-1).body)).not.toContain(HISTORY);
  expect((await world.pi.stats()).tokens.total).toBe(world.model.billed.total);
});
