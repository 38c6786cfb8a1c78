import { rmSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { byGoal, echoTools, use } from "./support/children.ts";
import { dede, resultFor } from "./support/deliveries.ts";
import { expectRepeated, observe } from "./support/forks.ts";
import { addRole, configure, delegateDescription, roleFile } from "./support/roles.ts";
import { goalOf, shareWorld, startWorld } from "./support/world.ts";

/** Gives RPC mode the terminal's completion of /dede, as `/complete <text>`. */
const COMPLETE = `import { AgentSession } from "@earendil-works/pi-coding-agent";
export default (pi) => {
  let session;
  const { prompt } = AgentSession.prototype;
  AgentSession.prototype.prompt = function (...args) { session = this; return prompt.apply(this, args); };
  pi.registerCommand("complete", { handler: async (text, ctx) =>
    ctx.ui.notify(JSON.stringify(await session.extensionRunner.getCommand("dede").getArgumentCompletions(text))) });
}`;
const inProcess = { runtime: "in-process" };

const world = shareWorld({ git: true, installed: { "complete.ts": COMPLETE } });
beforeEach(async () => {
  rmSync(join(world().sandbox.agentDir, "agents"), { recursive: true, force: true });
  configure(world(), {});
  world().child = (request) => `Answer to: ${goalOf(request)}`;
  await world().pi.send({ type: "new_session" });
});

const run = (lane: object) => observe(world(), { goal: "go", ...lane }, inProcess);
const lane = async (fields: object) => (await run(fields)).results[0];

test("a role gives its text, tools, model and deadline to a process, and its text and tools to a fork", async () => {
  addRole(world(), "Mapper", "tools: Read, Bash\nmodel: chea\neffort: high\ntimeoutMs: 90000", "Draw the map.");
  world().child = byGoal({ go: [use("git", { command: "git log --format=%s" }), echoTools] });
  const { results, children } = await observe(world(), { profile: "mapper", goal: "go" });
  expect(results).toMatchObject([
    { profile: "Mapper", model: "anth/cheap", thinking: "high", timeoutSeconds: 90, finalText: "Start" },
  ]);
  expect(children[0].system).toMatch(/Draw the map\..*400 words/s);
  expect(children[0].tools.toSorted()).toEqual(["find", "git", "grep", "ls", "read"]);

  world().child = byGoal({ go: [use("bash", { command: "touch made" }), echoTools] });
  const forked = await run({ profile: "mapper", contextMode: "fork" });
  expect(JSON.stringify(expectRepeated(forked.master, forked.children[0]))).toContain("Draw the map.");
  expect(forked.results).toMatchObject([{ contextMode: "fork", refusedCalls: 1 }]);
});

test("a child keeps its text and tools when its file changes or goes, and startFrom can give it another role", async () => {
  const file = addRole(world(), "tidier", "tools: read", "The first text.");
  const { handle } = await lane({ profile: "tidier" });
  const seen = async (fields: object) => {
    const [{ system, tools }] = (await run(fields)).children;
    return [/The \w+ text/.exec(system)?.[0], tools];
  };
  addRole(world(), "tidier", "tools: read, write", "The second text.");
  expect(await seen({ profile: "tidier" })).toEqual(["The second text", ["read", "write"]]);
  expect(await seen({ continueFrom: handle, profile: "tidier" })).toEqual(["The first text", ["read"]]);
  rmSync(file);
  expect(await seen({ continueFrom: handle, profile: "tidier" })).toEqual(["The first text", ["read"]]);
  expect(await seen({ startFrom: handle })).toEqual(["The first text", ["read"]]);
  expect(await seen({ startFrom: handle, profile: "tidier" })).toEqual(["The first text", ["read"]]);
  addRole(world(), "lister", "tools: ls", "The third text.");
  expect(await seen({ startFrom: handle, profile: "lister" })).toEqual(["The third text", ["ls"]]);
});

test("a workflow's agent can have a role", async () => {
  addRole(world(), "counter", "tools: ls");
  await dede(world(), "workflow on");
  const script = `export const meta = { name: "one", description: "One agent" };
return agent("count", { profile: "counter" });`;
  expect((await world().call("dede_workflow", { script })).text).toContain("Answer to: count");
  const { tools, system } = world().childRequests().at(-1);
  expect([tools, system]).toEqual([["ls"], expect.stringContaining("You are the counter.")]);
});

test("the configuration outranks a role, and a lane can raise only a role that states no limits", async () => {
  addRole(world(), "open");
  addRole(world(), "closed", "readonly: true\nmodel: cheap");
  expect(await lane({ profile: "open", tools: ["edit"] })).toMatchObject({ tools: ["edit"] });
  expect((await run({ profile: "closed", toolPreset: "coding" })).text).toContain("can only narrow");
  configure(world(), { profiles: { Closed: { tools: ["read", "edit"], model: "resp/huge", timeoutSeconds: 45 } } });
  expect(await lane({ profile: "closed" })).toMatchObject({
    tools: ["read", "edit"],
    model: "resp/huge",
    timeoutSeconds: 45,
  });
});

test("a file named after a built-in profile gives it text and a model, and no more power", async () => {
  addRole(world(), "scout", "tools: read, grep, bash, write, web_search\nmodel: resp/cheap", "My own scout.");
  const { results, children } = await run({ profile: "scout" });
  expect(results[0].model).toBe("resp/cheap");
  expect(children).toMatchObject([{ tools: ["read", "grep"], system: expect.stringContaining("My own scout.") }]);
  expect(await dede(world(), "roles")).toContain("Passed over: bash, write, web_search.");
});

test("a role's model may be one that only another provider has, or one that nobody has", async () => {
  await world().pi.send({ type: "set_model", provider: "comp", modelId: "main" });
  addRole(world(), "elsewhere", "model: anth/effort");
  addRole(world(), "foreign", "model: sonnet");
  expect(await lane({ profile: "elsewhere" })).toMatchObject({ model: "anth/effort", notes: [] });
  expect(await lane({ profile: "foreign" })).toMatchObject({
    model: "comp/main",
    notes: [expect.stringContaining('"sonnet" is not usable')],
  });
});

test("the master learns the roles in 1 KiB that stays the same for the session", async () => {
  await world().pi.prompt("MASTER");
  const bare = world().masterRequests().at(-1).bytes;
  await world().pi.send({ type: "new_session" });
  for (let number = 0; number < 200; number++) addRole(world(), `role-${number}`, "tools: edit");
  const { master, text } = await run({ profile: "role-199x" });
  expect(delegateDescription(world())).toMatch(/More profiles:\nrole-0 \(writes\), .* and \d+ more$/);
  expect(master.bytes - bare).toBeLessThanOrEqual(1024 + 1);
  expect(text).toContain("Nearest: role-199 (The role-199 role)");

  addRole(world(), "added");
  expect(await lane({ profile: "added" })).toMatchObject({ status: "succeeded" });
  expectRepeated(master, world().masterRequests().at(-1));
});

test("a bad file costs only itself and is reported once, and /dede roles says what each role is", async () => {
  const { pi, sandbox } = world();
  const bad = sandbox.write(join(sandbox.agentDir, "agents", "bad.md"), "No front matter");
  const good = addRole(world(), "good", "tools: Read, Edit, Bash(npm:*), TodoWrite\nisolation: worktree\nmodel: huge");
  const from = pi.notices.length;
  await run({ profile: "good", toolPreset: "read-only" });
  await run({ profile: "good", toolPreset: "read-only" });
  expect(pi.notices.slice(from).filter((notice) => notice.includes(bad))).toEqual([
    expect.stringContaining("no front matter"),
  ]);
  expect(delegateDescription(world())).toMatch(/\ngood \(writes\): The good role$/);
  const listed = await dede(world(), "roles");
  for (const part of [
    "reviewer (built in): Reviews one behaviour, diff or risk\n  anth/main; read-only: read, grep, find, ls, git",
    `good: The good role\n  from ${good}\n  anth/huge; writes in a private copy: read, edit\n  It runs without TodoWrite`,
    "Passed over: Bash(npm:*).",
    `Passed over ${bad}: it has no front matter`,
  ])
    expect(listed).toContain(part);
});

test("/dede start runs a role without asking the master, and completes its name", async () => {
  const { pi } = world();
  addRole(world(), "poet");
  await pi.prompt("/complete start po");
  expect(JSON.parse(pi.notices.at(-1))).toEqual([{ label: "poet", description: "The poet role", value: "start poet" }]);
  expect(await dede(world(), "start poet")).toContain("Give a role and its task");
  expect(await dede(world(), "start peot rhyme")).toMatch(/^Nothing was started: .*Nearest: poet/);

  const asked = world().masterRequests().length;
  expect(await dede(world(), "start poet /rhyme $(this)")).toMatch(/^poet \(dede_\w+\) is at work/);
  expect(await resultFor(world(), "/rhyme $(this)")).toMatchObject({ profile: "poet", status: "succeeded" });
  expect(world().childRequests().at(-1).system).toContain("You are the poet.");
  expect(world().masterRequests()).toHaveLength(asked);
});

test("a project's roles are read only with trust, and the person is told how to give it", async () => {
  const files = { ".pi/agents/local.md": roleFile("local"), ".claude/agents/theirs.md": roleFile("theirs") };
  const project = await startWorld({ files, config: { roleFolders: [".claude/agents"] } });
  addRole(project, "local", "", "The person's own.");
  const lanes = ["local", "theirs"].map((profile) => ({ profile, goal: "go" }));
  expect((await project.delegate(lanes)).text).toContain('there is no profile "theirs"');
  expect(delegateDescription(project)).not.toContain("theirs");
  expect(project.pi.notices).toEqual(
    [".pi", ".claude"].map((name) => expect.stringMatching(`${name}/agents is ignored until you trust.*/trust`)),
  );

  await project.start({ args: ["--approve"] });
  const { status } = await project.delegate(lanes, inProcess);
  expect([status, delegateDescription(project)]).toEqual(["succeeded", expect.stringContaining("theirs")]);
  expect(
    project
      .childRequests()
      .map(({ system }) => system)
      .join(),
  ).not.toContain("The person's own.");
});
