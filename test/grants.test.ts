import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { byGoal, echoTools, gate, use } from "./support/children.ts";
import { dede } from "./support/deliveries.ts";
import { expectRepeated, observe } from "./support/forks.ts";
import { addRole, configure } from "./support/roles.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { createWorld, goalOf, type World } from "./support/world.ts";

const SERVER = join(import.meta.dirname, "fixtures", "mcp-server.mjs");
const TOOLS = `export default (pi) => {
  const tool = (name, execute) => pi.registerTool({ name, label: name, description: name, execute,
    prepareArguments: ({ q = "" }) => ({ query: q }),
    parameters: { type: "object", properties: { query: { type: "string" } } } });
  const cost = { input: 0.25, output: 0, cacheRead: 0, cacheWrite: 0, total: 0.25 };
  const usage = { input: 70, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 70, cost };
  tool("web_search", async (id, { query }) => ({ content: [{ type: "text", text: query + " in " + process.pid }], details: {}, usage }));
  tool("deaf", (id, input, signal, update, ctx) => new Promise(() => ctx.ui.notify("deaf is running")));
  pi.on("tool_call", ({ input }) => (input.word === "secret" ? { block: true, reason: "Not that word." } : undefined));
}`;
const inProcess = { runtime: "in-process" };

let world: World;
const inSandbox = (name: string) => join(world.sandbox.root, name);
const logOf = (server: string) => readFileSync(inSandbox(`${server}.log`), "utf8");
const openGate = () => world.sandbox.write(inSandbox("gate"), "");

/** `docs` has direct tools. `kb` has the default exposure, codemode, and connects only when the gate is open. */
beforeAll(async () => {
  world = await createWorld({ installed: { "tools.ts": TOOLS } });
  const server = (name: string, ...more: string[]) => ({
    command: process.execPath,
    args: [SERVER, inSandbox(`${name}.log`), ...more],
  });
  const docs = { ...server("docs"), exposure: "direct" };
  const mcpServers = { docs, kb: { ...server("kb", inSandbox("gate")), toolExposure: { picture: "hidden" } } };
  world.sandbox.write(join(world.sandbox.agentDir, "mcp.json"), JSON.stringify({ mcpServers }));
  addRole(world, "librarian", "tools: read, mcp__docs__*\ndisallowedTools: mcp__docs__wipe");
  addRole(world, "archivist", "tools: read, mcp:kb\ndisallowedTools: mcp__kb__wipe");
  await world.pi.stop();
  await world.start();
  return world.close;
});
beforeEach(() => void configure(world, {}));

const calling = (name: string, args: object = {}) => [use(name, args), echoTools];
const run = async (lane: object, call: object = inProcess) =>
  (await world.delegate({ contextMode: "isolated", goal: "go", ...lane }, call)).results[0];

test("a call waits for a server that is connecting, and its child calls a codemode tool directly", async () => {
  world.child = byGoal({ go: calling("mcp__kb__lookup", { word: "owl" }) });
  void world.pi.waitFor(({ type }) => type === "tool_execution_start").then(openGate);
  const { children, results } = await observe(world, { profile: "archivist", contextMode: "isolated", goal: "go" });
  expect(results).toMatchObject([{ finalText: "Meaning of owl", notes: [] }]);
  const others = ["hang", "lookup", "meet", "old", "renew"].map((name) => `mcp__kb__${name}`);
  expect(children[0].tools.toSorted()).toEqual([...others, "read"]);
});

describe("once both servers can connect", () => {
  beforeAll(() => void openGate());

  test("three lanes use one server at once, and a fork that does repeats the master's request", async () => {
    const goals = ["forked", "alone", "inside"];
    world.child = (request) =>
      request.toolResults.length > 0 ? echoTools(request) : use("mcp__docs__meet", { word: goalOf(request) });
    const lane = (goal: string) => ({
      profile: "librarian",
      contextMode: goal === "forked" ? "fork" : "isolated",
      goal,
    });
    const calls = [
      { name: "dede_delegate", args: { agents: [lane("forked"), lane("alone")] } },
      { name: "dede_delegate", args: { ...inProcess, agents: [lane("inside")] } },
    ];
    const answers = (await world.turn({ calls })).flatMap(({ results }) => results.map(({ finalText }) => finalText));
    expect(answers).toEqual(goals.map((goal) => `${goal} met the others`));
    const fork = world.childRequests().find((request) => goalOf(request) === "forked");
    expectRepeated(world.masterRequests().at(-2), fork);
    expect(fork.lastUser).toMatch(/use only: read, .*mcp__docs__meet/);
    expect(logOf("docs").match(/started/g)).toHaveLength(1);
  });

  test("a tool that the master does not declare keeps auto from forking, and costs a forced fork its cache", async () => {
    configure(world, { context: { forkMinTokens: 0, forkMaxBilledTokens: 1e9 } });
    world.child = byGoal({ go: calling("mcp__kb__lookup", { word: "elk" }) });
    expect(await run({ profile: "archivist", contextMode: "auto" })).toMatchObject({
      finalText: "Meaning of elk",
      fallbackReason: expect.stringContaining("does not declare mcp__kb__"),
    });
    await world.pi.prompt("MASTER Remember the heron.");
    expect(await run({ profile: "archivist", contextMode: "fork" })).toMatchObject({
      finalText: "Meaning of elk",
      contextMode: "fork",
      notes: [expect.stringContaining("The cache was lost")],
    });
    const { system, tools, body } = world.childRequests().at(-1);
    expect(JSON.stringify(body)).toContain("Remember the heron.");
    expect(JSON.stringify([system, body.messages])).toContain("You are the archivist.");
    expect(tools.filter((tool) => /^(codemode|bash|dede_|mcp__docs)/.test(tool))).toEqual([]);
  });

  test("images, errors and the master's guards reach a child process, and a tool mends its arguments and books its usage", async () => {
    configure(world, { profiles: { scout: { tools: ["mcp__docs__picture", "mcp__docs__lookup", "WebSearch"] } } });
    const calls = [
      { name: "mcp__docs__picture", args: {} },
      { name: "mcp__docs__lookup", args: {} },
      { name: "mcp__docs__lookup", args: { word: "secret" } },
      { name: "mcp__docs__wipe", args: {} },
      { name: "web_search", args: { q: "Mended" } },
    ];
    world.child = byGoal({ go: [{ calls }, echoTools] });
    const [booked, billed] = [(await world.pi.stats()).cost, world.model.billed.cost];
    const { finalText } = await run({ profile: "scout" }, {});
    expect(finalText).toMatch(/Give a word.*Not that word.*mcp__docs__wipe is not available/s);
    expect(finalText).toContain(`Mended in ${world.pi.pid}`);
    const [picture, error] = world.childRequests().at(-1).body.messages.at(-1).content;
    expect(picture.content).toContainEqual({
      type: "image",
      source: expect.objectContaining({ media_type: "image/png" }),
    });
    expect(error.is_error).toBe(true);
    expect((await world.pi.stats()).cost - booked).toBeCloseTo(world.model.billed.cost - billed + 0.25, 9);
  });

  test("a lane narrows what was granted and cannot widen it, and some tools cannot be granted", async () => {
    expect(await run({ profile: "librarian", tools: ["mcp__docs__look*"] })).toMatchObject({
      tools: ["mcp__docs__lookup"],
    });
    for (const tools of [["mcp__docs__wipe"], ["web_search"], ["bash"]]) {
      const { isError, text } = await world.delegate({ profile: "librarian", tools, goal: "go" });
      expect([isError, text]).toEqual([true, expect.stringContaining(tools[0])]);
    }
    configure(world, { profiles: { scout: { tools: ["read", "*", "codemode", "dede_delegate"] } } });
    expect(await run({ profile: "scout" })).toMatchObject({
      tools: ["read"],
      notes: [expect.stringContaining("without *, codemode, dede_delegate")],
    });
  });

  test("a destructive tool makes its child a writer, and a read-only role or lane does not get it", async () => {
    addRole(world, "janitor", "tools: mcp__docs__wipe, mcp__kb__wipe, mcp__docs__lookup");
    addRole(world, "visitor", "tools: mcp__docs__wipe, mcp__docs__lookup\nreadonly: true");
    world.child = byGoal({ go: calling("mcp__kb__wipe") });
    expect(await run({ profile: "janitor" })).toMatchObject({ finalText: "Wiped." });
    const pair = ["janitor", "worker"].map((profile) => ({ profile, goal: "go" }));
    expect((await world.delegate(pair)).text).toContain("can both write");
    expect((await run({ profile: "janitor", toolPreset: "read-only" })).tools).toEqual(["mcp__docs__lookup"]);
    expect(await run({ profile: "visitor" })).toMatchObject({ tools: ["mcp__docs__lookup"] });
    expect(await dede(world, "roles")).toMatch(/janitor.*\n.*\n.*; writes: .*visitor.*without mcp__docs__wipe/s);
  });

  test("Esc ends lanes whose tools hang, cancels the server's call, and leaves the server in use", async () => {
    configure(world, { profiles: { custom: { tools: ["deaf"] } } });
    world.child = byGoal({ server: use("mcp__docs__hang", {}), deaf: use("deaf", {}) });
    const lanes = [
      { profile: "librarian", contextMode: "isolated", goal: "server" },
      { contextMode: "isolated", goal: "deaf" },
    ];
    const running = world.delegate(lanes);
    await world.pi.waitFor(({ message }) => message === "deaf is running");
    await expect.poll(() => logOf("docs"), { timeout: 30_000 }).toContain("hanging");
    await world.pi.abort();
    expect((await running).results).toMatchObject([{ status: "cancelled" }, { status: "cancelled" }]);
    await expect.poll(() => logOf("docs"), { timeout: 30_000 }).toContain("cancelled");
    world.child = byGoal({ go: calling("mcp__docs__lookup", { word: "yak" }) });
    expect(await run({ profile: "librarian" })).toMatchObject({ finalText: "Meaning of yak" });
    expect(logOf("docs").match(/started/g)).toHaveLength(1);
  });

  test("a tool that comes later goes to new children only, and one that has gone fails its call and no lane", async () => {
    const held = gate(use("mcp__docs__old", {}));
    world.child = byGoal({ go: [held.step, echoTools], again: "Again.", fresh: calling("mcp__docs__fresh") });
    const agents = [{ profile: "librarian", contextMode: "isolated", goal: "go" }];
    const from = world.pi.events.length;
    const { handle } = (await world.delegate(agents, { ...inProcess, background: true })).results[0];
    await held.reached;
    await world.call("mcp__docs__renew", {});
    await expect.poll(() => dede(world, "roles"), { timeout: 30_000 }).toContain("mcp__docs__fresh");
    held.open();
    expect((await deliveryTo(world, from)).results).toMatchObject([
      { status: "succeeded", finalText: "The master no longer has mcp__docs__old." },
    ]);

    expect(await run({ profile: "librarian", goal: "fresh" })).toMatchObject({ finalText: "Just arrived." });
    for (const field of ["continueFrom", "startFrom"]) {
      expect(await run({ [field]: handle, goal: "again" })).toMatchObject({ finalText: "Again." });
      const { tools } = world.childRequests().at(-1);
      expect(tools.filter((tool) => /old|fresh|lookup/.test(tool))).toEqual(["mcp__docs__lookup"]);
    }
  });
});
