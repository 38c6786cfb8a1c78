import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { extensionEntry } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { goalOf, startWorld, type World } from "./support/world.ts";

const inProcess = { runtime: "in-process" };
const configure = ({ sandbox }: World, config: object | string) =>
  sandbox.write(join(sandbox.agentDir, "pi-dede.json"), typeof config === "string" ? config : JSON.stringify(config));
const outside = ({ sandbox }: World, name: string, source: string) => sandbox.write(join(sandbox.root, name), source);

test("a project's file changes nothing until the person trusts it, and then wins field by field", async () => {
  const global = {
    contextMode: "isolated",
    model: "anth/cheap",
    thinking: "high",
    env: { A: "global", B: "global", C: "global" },
  };
  const project = {
    model: "resp/cheap",
    timeoutSeconds: 77,
    env: { B: "project", C: "project" },
    additionalArgs: ["-e", "mark.ts"],
  };
  const world = await startWorld({
    env: { A: "master", D: "master" },
    config: { profiles: { worker: global } },
    files: {
      ".pi/pi-dede.json": JSON.stringify({ profiles: { worker: project } }),
      "mark.ts": `export default () => { process.env.E = "loaded"; };`,
    },
    child: byGoal({ env: [use("bash", { command: "echo $A $B $C $D $E" }), echoTools] }),
  });
  const run = async () => (await world.delegate({ profile: "worker", env: { C: "lane" }, goal: "env" })).results[0];

  for (const _ of [1, 2])
    expect(await run()).toMatchObject({ model: "anth/cheap", finalText: "global global lane master" });
  expect(world.pi.notices.filter((notice) => notice.includes("/trust"))).toHaveLength(1);

  await world.start({ args: ["--approve"] });
  expect(await run()).toMatchObject({
    model: "resp/cheap",
    thinking: "high",
    timeoutSeconds: 77,
    finalText: "global project lane master loaded",
  });
});

test("the file is read on every call, from the agent directory in use, and a bad one fails only the call", async () => {
  const world = await startWorld();
  await world.pi.stop();
  const elsewhere = join(world.sandbox.root, "elsewhere");
  renameSync(world.sandbox.agentDir, elsewhere);
  world.sandbox.agentDir = elsewhere;
  const path = configure(world, '{\n  "profiles": ');
  await world.start({ args: ["--agent-dir", elsewhere] });
  const run = () => world.delegate({ goal: "go", contextMode: "isolated" });

  expect((await run()).text).toContain(`${path}:2:15: not valid JSON`);
  configure(world, { profiles: { custom: { modle: "anth/cheap" } } });
  expect((await run()).text).toContain(`${path}: profiles.custom: unknown key "modle"`);
  configure(world, { additionalArgs: ["--provider", "resp"] });
  expect((await run()).text).toContain("--provider resp does not match the model anth/main");
  expect(world.childRequests()).toEqual([]);
  configure(world, '\uFEFF{\r\n"$schema": "x",\r\n"profiles": {"custom": {"model": "anth/cheap"}}}\r\n');
  expect((await run()).results).toMatchObject([{ status: "succeeded", model: "anth/cheap" }]);
});

test("the master's -e provider and guard, their flags, and its own options reach a child unconfigured", async () => {
  const files = { "AGENTS.md": "Project rule 7.", "a.txt": "alpha" };
  const world = await startWorld({ files, child: byGoal({ go: [use("read", { path: "a.txt" }), echoTools] }) });
  const { providers } = JSON.parse(readFileSync(join(world.sandbox.agentDir, "models.json"), "utf8"));
  const models = [{ ...providers.comp.models[0], name: "Main" }];
  const extension = outside(
    world,
    "own.ts",
    `export default (pi) => {
      pi.registerProvider("own", ${JSON.stringify({ ...providers.comp, models })});
      pi.registerFlag("deny", { type: "string" });
      pi.on("tool_call", ({ toolName }) => (toolName === pi.getFlag("deny") ? { block: true, reason: "Denied." } : undefined));
    }`,
  );
  const sessions = join(world.sandbox.root, "sessions");
  const args = ["--model", "own/main", "--api-key", "masters-key", "--deny", "read", "--session-dir", sessions, "-nc"];
  await world.start({ extensions: [extensionEntry, extension], args });

  for (const runtime of ["process", "in-process"]) {
    const lanes = ["own/main", "resp/main"].map((model) => ({ model, contextMode: "isolated", goal: "go" }));
    const { results } = await world.delegate(lanes, { runtime });
    expect(results).toMatchObject(lanes.map(({ model }) => ({ model, finalText: "Denied." })));
    for (const { sessionId } of results) expect(readdirSync(sessions).join()).toContain(sessionId);
  }
  for (const { api, headers, system } of world.childRequests()) {
    expect(headers.authorization).toBe(api === "openai-completions" ? "Bearer masters-key" : "Bearer scripted-key-1");
    expect(system).not.toContain("Project rule 7.");
  }
});

test("a configured key goes only to its own provider", async () => {
  const custom = { model: "resp/cheap", additionalArgs: ["--api-key", "configured-key"] };
  const world = await startWorld({ config: { profiles: { custom } } });
  await world.delegate([{ contextMode: "fork", goal: "fork" }, { goal: "own" }, { model: "comp/main", goal: "named" }]);
  const keyed = world
    .childRequests()
    .map((request) => [goalOf(request), JSON.stringify(request.headers).includes("configured-key")]);
  expect(Object.fromEntries(keyed)).toEqual({ fork: false, own: true, named: false });
});

test("a child runs on the master's model even when Pi's catalogue lacks it", async () => {
  const world = await startWorld({ args: ["--provider", "comp", "--model", "brand-new"] });
  for (const runtime of ["process", "in-process"])
    expect((await world.delegate({ goal: "go" }, { runtime })).results).toMatchObject([
      { status: "succeeded", model: "comp/brand-new" },
    ]);
});

test("a master cannot grant a tool that it lacks, to a new lane or an old handle", async () => {
  const narrow = `export default (pi) => pi.registerCommand("narrow", { handler: async () => pi.setActiveTools(["read", "edit", "dede_delegate"]) });`;
  const world = await startWorld({ installed: { "narrow.ts": narrow } });
  const { results } = await world.delegate({ profile: "worker", goal: "go" }, inProcess);
  await world.pi.prompt("/narrow");
  for (const lane of [{ profile: "worker" }, { continueFrom: results[0].continuationHandle }])
    expect((await world.delegate({ ...lane, goal: "again" })).text).toContain("the master has no bash, write");
  expect((await world.delegate({ tools: ["edit", "grep"], goal: "go" }, inProcess)).status).toBe("succeeded");
});

test("no child loads an untrusted project's code or starts an MCP server", async () => {
  const trace = (name: string) =>
    `import { writeFileSync } from "node:fs"; writeFileSync("${name}", ""); export default () => {};`;
  const world = await startWorld({
    args: ["--no-approve", "--no-mcp"],
    files: { ".pi/extensions/project.ts": trace("loaded") },
  });
  const mcpServers = { probe: { command: "touch", args: [join(world.sandbox.project, "served")] } };
  world.sandbox.write(join(world.sandbox.agentDir, "mcp.json"), JSON.stringify({ mcpServers }));
  const traces = () => ["loaded", "served"].filter((name) => existsSync(join(world.sandbox.project, name)));
  for (const runtime of ["process", "in-process"])
    expect((await world.delegate({ goal: "go" }, { runtime })).status).toBe("succeeded");
  expect(traces()).toEqual([]);

  await world.start({ args: ["--approve"] });
  await expect.poll(traces, { timeout: 20_000 }).toEqual(["loaded", "served"]);
});

test("an in-process lane gets its env, and runs as a process if it needs an extension of its own", async () => {
  const world = await startWorld({ child: byGoal({ go: [use("bash", { command: "echo $A" }), echoTools] }) });
  const run = async () =>
    (await world.delegate({ profile: "worker", env: { A: "1" }, goal: "go" }, inProcess)).results[0];
  expect(await run()).toMatchObject({ runtime: "in-process", finalText: "1" });
  configure(world, { additionalArgs: ["-e", outside(world, "own.ts", "export default () => {};")] });
  const lane = await run();
  expect(lane).toMatchObject({ runtime: "process", finalText: "1" });
  expect(lane.notes.join()).toContain("as a process");
});
