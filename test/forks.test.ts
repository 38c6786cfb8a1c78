import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { FullReply } from "../scripts/harness/model.ts";
import { extensionEntry } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { expectRepeated, observe } from "./support/forks.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { expectNothingLeft, goalOf, shareWorld, startWorld } from "./support/world.ts";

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

/** The scripted model reports no cache unless it is told to, and `auto` would then not fork. */
const AT_ANY_PRICE = { context: { forkMaxBilledTokens: 1e9 } };
const inProcess = { runtime: "in-process" };

describe.each(["anth", "resp", "comp"])("a fork on %s", (provider) => {
  const world = shareWorld({
    config: AT_ANY_PRICE,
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
    const { master, children, results, text } = await observe(world(), lanes, {}, { thinking: "Delegate." });

    for (const part of ["weather", "Edited by a third party", "Rainy", PIXEL])
      expect(JSON.stringify(master.body)).toContain(part);
    expect(children).toHaveLength(2);
    for (const child of children) expect(JSON.stringify(expectRepeated(master, child)).length).toBeLessThan(3000);
    expect(children.find((child) => goalOf(child) === "review").lastUser).toContain("Be terse.");
    expect(results[0]).toMatchObject({ contextMode: "fork", thinking: "high", cacheReadRatio: 0.9 });
    expect(text).toMatch(/fork: \d+\.\dk tokens inherited, 900 read from cache \(90%\), first event after \d+ ms/);
    expectRepeated(master, world().masterRequests().at(-1));
    expect(readFileSync(sessionFile, "utf8").startsWith(saved)).toBe(true);

    const continued = await observe(world(), { continueFrom: results[0].continuationHandle, goal: "more" });
    expectRepeated(
      children.find((child) => goalOf(child) === "review"),
      continued.children[0],
    );
    expect((await pi.stats()).tokens.total).toBe(model.billed.total);
  });

  test("repeats a compacted conversation, beside another call in the same reply", async () => {
    await world().pi.prompt(`MASTER ${HISTORY}`);
    await world().pi.prompt(`MASTER ${"Later words. ".repeat(100)}`);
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
  const config = { ...AT_ANY_PRICE, profiles: { scout: { model: "anth/cheap", thinking: "minimal" } } };
  const world = shareWorld({
    config,
    settings: { defaultThinkingLevel: "high" },
    git: true,
    files: { "a.txt": "old\n" },
  });
  beforeEach(async () => {
    await world().pi.send({ type: "new_session" });
    world().child = () => "Fine.";
  });
  const run = (lane: object, more?: FullReply) =>
    observe(world(), { goal: "go", ...lane }, { runtime: "in-process" }, more);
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

  test("a profile that names a model runs on it, unless the lane asks for a fork", async () => {
    await world().pi.prompt(`MASTER ${HISTORY}`);
    const { results } = await run({ profile: "scout", contextMode: "auto" });
    expect(results).toMatchObject([{ contextMode: "isolated", model: "anth/cheap", thinking: "minimal" }]);
    const forked = await run({ profile: "scout", contextMode: "fork" });
    expect(forked.results).toMatchObject([{ contextMode: "fork", model: "anth/main", thinking: "high" }]);
    expect(forked.text).toContain("A fork runs on the master's model, not on anth/cheap");
  });

  test("a fork is told only of tools that its request declares, also in a refusal and after startFrom", async () => {
    world().child = byGoal({ go: [use("write", { path: "x", content: "" }), echoTools] });
    const { children, results } = await run({ profile: "scout", contextMode: "fork" });
    expect(children[0].tools).not.toContain("grep");
    expect(children[0].lastUser).toContain("you may use only: read, bash. Here bash only searches");
    expect(results[0].finalText).toMatch(/^write is not available/);
    expect(results[0].finalText).not.toContain("grep");
    const again = await run({ startFrom: results[0].handle, profile: "custom", goal: "again" });
    expect(again.children[0].lastUser).toMatch(/You are a specialist.*only: read, bash\./s);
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
    const { master, children, results } = await observe(world(), { contextMode: "fork", goal: "go" });
    expect(results).toMatchObject([{ contextMode: "fork", thinking: "low" }]);
    expect(JSON.stringify(expectRepeated(master, children[0]))).toContain('"effort":"low"');
  });
});

describe("a fork on other providers", () => {
  const world = shareWorld({ extraProviders: true });
  beforeAll(async () => {
    const { sandbox, pi } = world();
    const file = join(sandbox.agentDir, "models.json");
    const { providers } = JSON.parse(readFileSync(file, "utf8"));
    const strict = { ...providers.anth, compat: { supportsStrictTools: true } };
    const more = { strict, openrouter: providers.comp, opencode: providers.comp };
    sandbox.write(file, JSON.stringify({ providers: { ...providers, ...more } }));
    await pi.stop();
    await world().start();
  });
  async function beginOn(provider: string) {
    await world().pi.send({ type: "new_session" });
    await world().pi.send({ type: "set_model", provider, modelId: "main" });
    return (await world().pi.state()).sessionId;
  }

  test.each([
    ["codx", "session-id"],
    ["openrouter", "x-session-id"],
    ["opencode", "x-opencode-session"],
    ["goog", undefined],
    ["bedr", undefined],
  ])("on %s, it repeats the master's request and its routing, and so does the master", async (provider, header) => {
    const sessionId = await beginOn(provider);
    const { master, children } = await observe(world(), { contextMode: "fork", goal: "go" }, inProcess);
    expectRepeated(master, children[0]);
    if (header) expect(children[0].headers[header]).toBe(sessionId);

    const from = world().pi.events.length;
    await world().delegate({ contextMode: "isolated", goal: "later" }, { ...inProcess, background: true });
    await deliveryTo(world(), from);
    expectRepeated(master, world().masterRequests().at(-1));
    if (header) expect(world().childRequests().at(-1).headers[header]).not.toBe(sessionId);
  });

  test("after Anthropic has rejected strict tools, it goes without them as the master does", async () => {
    await beginOn("strict");
    const rejection = { error: { status: 400, message: "The compiled grammar is too large" } };
    world().masterReplies.push(rejection, "Fine.");
    await world().pi.prompt("MASTER");
    const isStrict = ({ body }) => body.tools.some(({ strict }) => strict);
    expect(world().masterRequests().slice(-2).map(isStrict)).toEqual([true, false]);
    for (const runtime of ["process", "in-process"]) {
      const { master, children, results } = await observe(world(), { contextMode: "fork", goal: "go" }, { runtime });
      expect([results[0].status, isStrict(master)]).toEqual(["succeeded", false]);
      expectRepeated(master, children[0]);
    }
  });
});

test("what a hook takes out of the master's requests is in no child's request or file", async () => {
  const redactor = `export default (pi) => pi.on("before_provider_request", ({ payload }) =>
    process.env.NO_REDACTION ? undefined : JSON.parse(JSON.stringify(payload).replaceAll("hush-hush", "[gone]")));`;
  const world = await startWorld({ installed: { "redactor.ts": redactor } });
  await world.pi.prompt(`MASTER hush-hush ${HISTORY}`);

  const { master, children, results } = await observe(world, [
    { env: { NO_REDACTION: "1" }, contextMode: "fork", goal: "forked" },
    { model: "anth/cheap", goal: "not forked" },
  ]);

  expect(results).toMatchObject([
    { status: "succeeded", contextMode: "fork" },
    { status: "succeeded", contextMode: "isolated" },
  ]);
  const requestFor = (goal: string) => children.find((child) => goalOf(child) === goal);
  expectRepeated(master, requestFor("forked"));
  expect(requestFor("not forked").lastUser).not.toContain("conversation");
  expect(JSON.stringify(world.model.requests.map(({ body }) => body))).not.toContain("hush-hush");
  await expectNothingLeft(world);
});

test("a master with a replaced bash forks, and one with no saved session neither forks nor writes it down", async () => {
  const world = await startWorld({ args: ["--no-session"], config: { context: { forkMinTokens: 0 } } });
  const unsaved = await observe(world, { goal: "go" }, inProcess);
  expect(unsaved.results[0].fallbackReason).toBe("the master's session is not saved");
  expect(unsaved.children[0].lastUser).not.toContain("conversation");

  const remote = world.sandbox.write(
    join(world.sandbox.root, "remote.ts"),
    `import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";
     export default (pi) => pi.registerTool(createBashToolDefinition("/"));`,
  );
  await world.start({ args: [], extensions: [extensionEntry, remote] });
  const { master, children } = await observe(world, { goal: "go" }, inProcess);
  expectRepeated(master, children[0]);
});

test("a fork that overflows compacts, and keeps its role", async () => {
  const world = await startWorld({ settings: { compaction: { keepRecentTokens: 100 } } });
  await world.pi.prompt(`MASTER ${HISTORY}`);
  const steps = [
    use("bash", { command: "ls" }),
    { error: { status: 400, message: "prompt is too long: 3 tokens > 2 maximum" } },
  ];
  world.child = ({ tools }) => (tools.length === 0 ? "A summary." : (steps.shift() ?? "At last."));
  const { results, children } = await observe(world, { profile: "scout", contextMode: "fork", goal: "go" });
  expect(results).toMatchObject([{ contextMode: "fork", finalText: "At last." }]);
  expect(JSON.stringify(children.at(-1).body)).toContain("You are a scout");
  expect(JSON.stringify(children.at(-1).body)).not.toContain(HISTORY);
  expect((await world.pi.stats()).tokens.total).toBe(world.model.billed.total);
});
