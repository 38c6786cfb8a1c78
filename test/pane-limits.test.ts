import { readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { LaneResult } from "../src/contract/result.ts";
import { COST_WARNING } from "../src/turn/deadline.ts";
import { byGoal, echoTools, gate, use } from "./support/children.ts";
import { comeBack, dede, resultFor, sessionFolder } from "./support/deliveries.ts";
import { inside, startTmux, until } from "./support/multiplexers.ts";
import { createWorld, goalOf, type World } from "./support/world.ts";

const GUARD = `export default (pi) => pi.on("tool_call", ({ input }) =>
  input.path === "secret.txt" ? { block: true, reason: "Guarded." } : undefined);`;

const TOOLS = `export default (pi) => {
  for (const name of ["whose_tool", "not_granted"]) pi.registerTool({
    name, label: name, description: name, parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: process.env.PI_DEDE_PANE ? "the pane's" : "the master's" }] }),
  });
};`;

const MCP_SERVER = `require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "docs", version: "1" } },
    "tools/list": { tools: [{ name: "look", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "from the server" }] },
  }[method];
  const outcome = result ? { result } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
});`;

/** No journal can be appended to while the file "full" exists. */
const FULL_DISK = `import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
const append = fs.appendFileSync;
fs.appendFileSync = (file, ...rest) => {
  if (typeof file === "number" && fs.existsSync("full")) throw new Error("ENOSPC: no space left on device");
  append(file, ...rest);
};
syncBuiltinESMExports();
export default () => {};`;

const ROLE = "---\ndescription: Looks things up\ntools: read, whose_tool, mcp__docs__*\n---\nLook it up.";
const profiles = { scout: { tools: ["read", "whose_tool", "mcp__docs__look"], additionalArgs: ["--no-extensions"] } };

let world: World;
let server: Awaited<ReturnType<typeof startTmux>>;
let pane: LaneResult;

const inAgentDir = (path: string) => join(world.sandbox.agentDir, path);
const configure = (more = {}) => world.sandbox.write(inAgentDir("pi-dede.json"), JSON.stringify({ profiles, ...more }));
const followUp = (goal: string) => world.delegate({ id: pane.id, continueFrom: pane.handle, goal });
const paneFile = async (name: string) => join(await sessionFolder(world), pane.handle, name);
const inPane = (command: string, ...args: string[]) => server.tmux(command, "-t", "main:0.1", ...args);
const shows = (text: string) => until(async () => (await inPane("capture-pane", "-pJ")).includes(text));

beforeAll(async () => {
  server = await startTmux();
  const mcpServers = { docs: { command: process.execPath, args: ["-e", MCP_SERVER.replaceAll("\n", " ")] } };
  const files = {
    "secret.txt": "private",
    "../home/.pi/agent/mcp.json": JSON.stringify({ mcpServers }),
    "../home/.pi/agent/agents/librarian.md": ROLE,
  };
  const installed = { "guard.ts": GUARD, "tools.ts": TOOLS, "disk.ts": FULL_DISK };
  world = await createWorld({ env: inside(server), installed, files });
  const lane = { id: "expert", profile: "librarian", contextMode: "isolated", goal: "first" };
  [pane] = (await world.delegate(lane, { runtime: "pane" })).results;
  await resultFor(world, "first");
});
beforeEach(() => {
  world.child = byGoal({});
  configure();
});
afterAll(() => world.close().finally(server.stop));

describe("a pane's granted tools", () => {
  const calls = [
    ...["whose_tool", "mcp__docs__look", "not_granted"].map((name) => ({ name, args: {} })),
    { name: "read", args: { path: "secret.txt" } },
  ];
  const refused = expect.stringMatching(/is not available to this child|not found$/);

  test("come from its own extensions and servers, from its first request on", async () => {
    expect(world.childRequests()[0].tools.toSorted()).toEqual(["mcp__docs__look", "read", "whose_tool"]);
    world.child = byGoal({ role: [{ calls }, echoTools] });
    await followUp("role");
    const { finalText, notes } = await resultFor(world, "role");
    expect(finalText.split("\n---\n")).toEqual(["the pane's", "from the server", refused, "Guarded."]);
    expect(notes).toEqual([]);
  });

  test("and the guards are loaded in spite of a configured --no-extensions, and a tool that it lacks is named", async () => {
    world.child = byGoal({ profile: [{ calls }, echoTools] });
    await world.delegate(
      { id: "bare", profile: "scout", contextMode: "isolated", goal: "profile" },
      { runtime: "pane" },
    );
    const { finalText, notes } = await resultFor(world, "profile");
    await dede(world, "stop bare");
    expect(finalText.split("\n---\n")).toEqual(["the pane's", refused, refused, "Guarded."]);
    expect(notes).toEqual(["It ran without mcp__docs__look: its pane has no such tool."]);
  });
});

describe("maxCost", () => {
  /** A reply of 45 cents that asks for another. */
  const costly = { ...use("whose_tool", {}), usage: { input: 150_000, output: 0 } };

  test("warns a pane and stops it at the lane's limit", async () => {
    configure({ maxCost: { lane: 1 } });
    world.child = () => costly;
    await followUp("spend");
    const { status, errorMessage, usage } = await resultFor(world, "spend");
    expect([status, errorMessage]).toEqual(["failed", "It was stopped at the lane's cost limit of $1.00."]);
    expect(usage.cost.total).toBeCloseTo(1.35);
    expect(world.childRequests().at(-1).lastUser).toBe(COST_WARNING);
  });

  test("counts what other children spend, and with the master gone lets nothing start past the session's limit", async () => {
    const spent = (await world.pi.stats()).cost;
    configure({ maxCost: { session: spent + 1.2 } });
    const held = gate(costly);
    world.child = (request) =>
      goalOf(request) === "other" ? { text: "Done.", usage: { input: 300_000 } } : held.step(request);
    await followUp("shared");
    await held.reached;
    await world.delegate({ goal: "other", contextMode: "isolated", model: "anth/main" }, { runtime: "in-process" });
    const asked = world.childRequests().length;
    await comeBack(world, "kill", async () => {
      held.open();
      await shows("It was stopped at the session's cost limit");
      await inPane("send-keys", "one more", "Enter");
      await shows("Children have reached the session's cost limit");
    });
    expect((await resultFor(world, "shared")).usage.cost.total).toBeCloseTo(0.45);
    expect(await resultFor(world, "one more")).toMatchObject({ status: "failed", askedByPerson: true });
    expect(world.childRequests()).toHaveLength(asked);
  });
});

describe("on a disk that is full for a moment", () => {
  test("a pane saves its answer when there is room", async () => {
    const full = world.sandbox.write("full", "");
    await followUp("no room");
    await shows("Waiting for room to save its answer");
    expect(await dede(world, "list")).toMatch(/^expert .*: queued/m);
    rmSync(full);
    expect(await resultFor(world, "no room")).toMatchObject({ status: "succeeded", finalText: "Answer to: no room" });
  });

  test("a pane's death is recorded when there is room, and the attempts leave no files", async () => {
    const held = gate();
    world.child = held.step;
    await followUp("dying");
    await held.reached;
    const answers = readdirSync(await paneFile("outputs")).length;
    const full = world.sandbox.write("full", "");
    process.kill(JSON.parse(readFileSync(await paneFile("processes.json"), "utf8"))[1].pid, "SIGKILL");
    await until(() => world.pi.notices.join().includes("ENOSPC"));
    rmSync(full);
    expect((await resultFor(world, "dying")).errorMessage).toContain("killed by SIGKILL");
    expect(readdirSync(await paneFile("outputs"))).toHaveLength(answers + 1);
  });
});

test("a pane refuses to start without one of the master's guards", async () => {
  await dede(world, "stop expert");
  const [guard, away] = [inAgentDir("extensions/guard.ts"), inAgentDir("guard.ts")];
  renameSync(guard, away);
  await followUp("unguarded");
  const { status, errorMessage } = await resultFor(world, "unguarded");
  renameSync(away, guard);
  expect(status).toBe("failed");
  expect(errorMessage).toContain(`The master's guard ${guard} did not load in the pane.`);
  expect(world.childRequests().map(goalOf)).not.toContain("unguarded");
});
