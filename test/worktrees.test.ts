import { globSync, readdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { tidyStorage } from "../src/storage/retention.ts";
import { CopyPaths } from "../src/work/copy-paths.ts";
import { gate, use } from "./support/children.ts";
import { dede, resultFor } from "./support/deliveries.ts";
import { until } from "./support/multiplexers.ts";
import { Folder, lines, newRepository } from "./support/repositories.ts";
import { goalOf, never, shareWorld, startWorld, type World } from "./support/world.ts";
import {
  after,
  bash,
  changedLines,
  edit,
  hold,
  personOf,
  playing,
  read,
  sed,
  undo,
  work,
  worker,
  write,
} from "./support/writers.ts";

const worktree = true;
const FAILURE = { error: { status: 400, message: "No credit." } };

const lastResults = (world: World, { goal }: { goal: string }): string[] =>
  world
    .childRequests()
    .findLast((request) => goalOf(request) === goal)
    .toolResults.map(({ text }) => text);

/** The copies on disk, by the folder that holds their files. */
const copiesOf = ({ sandbox }: World): string[] =>
  globSync("dede/projects/*/work/*/copies/??????????/tree", { cwd: sandbox.agentDir }).map((path) =>
    join(sandbox.agentDir, path),
  );

describe("a writer in a private copy", () => {
  const world = shareWorld({
    git: true,
    child: playing,
    files: {
      ".gitignore": "modules/\n.env\n",
      "../home/.pi/agent/agents/apart.md":
        "---\ndescription: Apart\ntools: read, write\nisolation: worktree\n---\nWork apart.",
    },
  });
  const person = () => personOf(world());
  /** A lane that changes line 1 of a new file while the person does too. */
  async function inConflict(id: string) {
    person().commit({ [id]: lines() });
    const theirs = after(() => person().write({ [id]: lines({ 1: "person" }) }));
    return work(world(), worker(id, [edit(id, 1, "child"), write(`${id}-new`, "new"), theirs], { worktree }));
  }

  test("works beside two others and the person, from their exact state, and leaves their git as it was", async () => {
    person().commit({ shared: lines(), crlf: lines({}, "\r\n"), run: "" });
    person().write({ shared: lines({ 0: "staged" }), ".git/hooks/pre-commit": "#!/bin/sh\nexit 1\n" });
    person().chmod(".git/hooks/pre-commit", 0o755);
    person().git("stash", "-q");
    person().git("stash", "apply", "-q");
    person().git("add", "shared");
    person().write({ untracked: "mine", "modules/test.sh": "grep -q staged shared && cat untracked" });
    person().chmod("crlf", 0o600);
    const git = person().picture(".git");
    const gates = [gate(), gate(), gate()];
    const untidy = "git checkout -qb mine && git config user.name x && chmod +x run && git commit -qam x";
    const lanes = [
      worker("one", [bash("sh modules/test.sh"), sed("shared", 4, "one"), bash(untidy), gates[0].step], { worktree }),
      worker("two", [edit("shared", 8, "two"), edit("crlf", 8, "two"), gates[1].step], { worktree }),
      worker("here", [edit("shared", 12, "here"), gates[2].step]),
    ];
    const call = world().delegate(lanes, {}, { streamMs: 50 });
    await Promise.all(gates.map(({ reached }) => reached));
    expect(person().read("shared")).toBe(lines({ 0: "staged", 12: "here" }));
    expect(changedLines(await dede(world(), "diff one"))).toEqual(["-line number 4", "+one"]);
    person().write({ shared: lines({ 0: "staged", 12: "here", 16: "person" }) });
    for (const { open } of gates) open();
    const { results, text } = await call;

    expect(lastResults(world(), lanes[0])[0]).toBe("mine");
    expect(results.map(({ filesTouched, landing }) => [filesTouched, landing])).toEqual([
      [["run", "shared"], { applied: true }],
      [["crlf", "shared"], { applied: true }],
      [["shared"], undefined],
    ]);
    expect(text).toContain("applied to the user's tree, uncommitted");
    expect(person().read("shared")).toBe(lines({ 0: "staged", 4: "one", 8: "two", 12: "here", 16: "person" }));
    expect(person().read("crlf")).toBe(lines({ 8: "two" }, "\r\n"));
    expect([person().mode("crlf"), person().mode("run") & 0o100]).toEqual([0o600, 0o100]);
    await undo(world(), "one");
    await undo(world(), "here");
    expect(person().read("shared")).toBe(lines({ 0: "staged", 8: "two", 16: "person" }));
    expect(person().picture(".git")).toEqual(git);
    person().write({ ".git/hooks/pre-commit": null });
  });

  test("is a role's default, is never forked, goes on in a new copy, and is ignored by a reader", async () => {
    const before = copiesOf(world());
    const lane = await hold(world(), "role", [write("by-role", "1")], ["Done."], { profile: "apart" });
    expect([person().has("by-role"), copiesOf(world()).length]).toEqual([false, before.length + 1]);
    const { handle, landing } = await lane.finish();
    expect([landing, person().read("by-role"), copiesOf(world())]).toEqual([{ applied: true }, "1", before]);
    const again = worker("role", [read("by-role"), write("by-role", "2")], { continueFrom: handle });
    await work(world(), again);
    expect([lastResults(world(), again)[0], person().read("by-role")]).toEqual(["1", "2"]);

    expect(await work(world(), { profile: "scout", goal: "look", worktree })).not.toHaveProperty("worktree");
    const forked = await world().delegate(worker("fork", [], { worktree, contextMode: "fork" }));
    expect(forked.text).toMatch(/cannot fork: .*(copy|tree)/);
  });

  test("loses its copy to Esc only if it has done nothing", async () => {
    const before = copiesOf(world());
    const unwritten = world().delegate(
      [worker("early", [], { worktree }), { goal: "the next lane" }],
      {},
      { pause: { after: "the next", until: never } },
    );
    await until(() => copiesOf(world()).length > before.length);
    await world().pi.abort();
    await unwritten;
    await until(() => copiesOf(world()).length === before.length);

    const stalled = gate();
    const stopped = work(world(), worker("stopped", [write("half", "done"), stalled.step], { worktree }));
    await stalled.reached;
    await world().pi.abort();
    const { status, landing } = await stopped;
    expect([status, person().has("half"), new Folder(landing.keptIn).read("half")]).toEqual([
      "cancelled",
      false,
      "done",
    ]);
  });

  test("writes nothing on a conflict, and resolves it when it is continued", async () => {
    const { handle, landing, text } = await inConflict("clash");
    expect(text).toMatch(/check the facts.*NOT applied: kept in .*conflict in clash/s);
    expect([person().read("clash"), person().has("clash-new")]).toEqual([lines({ 1: "person" }), false]);
    expect(await dede(world(), "list")).toContain(`not applied: its work is kept in ${landing.keptIn}`);
    expect(await dede(world(), "apply clash")).toContain("Nothing was changed: conflict in clash");
    expect(await undo(world(), "clash")).toContain("still in its private copy");

    const idle = await work(world(), worker("clash", [], { continueFrom: handle }));
    expect(world().childRequests().at(-1).lastUser).toContain("First resolve the conflicts in: clash");
    expect(idle.landing).toMatchObject({ applied: false, why: expect.stringContaining("not resolved") });
    expect(new Folder(landing.keptIn).read("clash")).toMatch(/<{7}.*child.*={7}.*person/s);
    await work(world(), worker("clash", [write("clash", lines({ 1: "both" }))], { continueFrom: handle }));
    expect(["clash", "clash-new"].map(person().read)).toEqual([lines({ 1: "both" }), "new"]);
    expect(copiesOf(world())).not.toContain(landing.keptIn);
    await undo(world(), "clash");
    expect([person().read("clash"), person().has("clash-new")]).toEqual([lines({ 1: "person" }), false]);
  });

  test("hands its work down through startFrom, and is no longer listed once that has landed", async () => {
    const first = await inConflict("elder");
    const second = await work(world(), worker("heir", [write("elder", "both"), FAILURE], { startFrom: first.handle }));
    expect([second.status, second.landing.applied, person().has("elder-new")]).toEqual(["failed", false, false]);
    const third = await work(world(), worker("last", [], { startFrom: second.handle }));
    expect(["elder", "elder-new"].map(person().read)).toEqual(["both", "new"]);
    const list = await dede(world(), "list");
    for (const { landing } of [first, second]) expect(list).not.toContain(landing.keptIn);

    await undo(world(), "last");
    await work(world(), worker("elder", [write("elder-more", "more"), FAILURE], { continueFrom: first.handle }));
    await work(world(), worker("last", [], { continueFrom: third.handle }));
    expect(["elder-new", "elder-more"].map(person().has)).toEqual([false, false]);
    expect(changedLines(await dede(world(), "diff elder"))).toEqual(["+more"]);
  });

  test("is applied by hand when the way is clear, and that is undone in its place among its turns", async () => {
    const { handle } = await inConflict("manual");
    person().write({ manual: lines() });
    expect(await dede(world(), "apply manual")).toBe("Applied the change of manual.");
    expect(await dede(world(), "apply manual")).toContain("no change that your tree lacks");
    await work(world(), worker("manual", [write("manual", lines({ 1: "again" }))], { continueFrom: handle }));
    await undo(world(), "manual");
    expect([person().read("manual"), person().has("manual-new")]).toEqual([lines(), false]);
  });

  test("cannot reach the person's tree by way of a link", async () => {
    const alias = join(world().sandbox.home, "alias");
    symlinkSync(person().top, alias);
    const { refusedCalls } = await work(world(), worker("alias", [bash(`cd ${alias} && touch oops`)], { worktree }));
    expect([refusedCalls, person().has("oops")]).toEqual([1, false]);
  });

  test("keeps and names whatever git cannot bring back", async () => {
    const home = new Folder(world().sandbox.home, world().sandbox.env);
    home.git("clone", "-q", person().top, "library");
    person().git("-c", "protocol.file.allow=always", "submodule", "add", "-q", home.path("library"), "sub");
    person().write({ ".env": "KEY=1\n", "draft/notes": "mine" });
    const unseen = [
      bash("echo MORE=2 >> .env; sh -c 'echo 1' > modules/output"),
      bash("cat > modules/plan <<EOF\nA plan\nEOF"),
      bash("mv draft modules/"),
      write("sub/x", "1"),
      bash("git init -q nested"),
    ];
    const { landing, text } = await work(world(), worker("unseen", [write("seen", "1"), ...unseen], { worktree }));
    const why = "git cannot bring back .env, modules/plan, modules/draft, nested, sub";
    expect(landing).toMatchObject({ applied: true, why });
    expect(text).toMatch(/The rest is kept in .*Left out of its copy: sub/s);
    expect([person().read(".env"), person().read("seen"), person().has("sub/x")]).toEqual(["KEY=1\n", "1", false]);
    expect(await dede(world(), "apply unseen")).toContain("has no change that your tree lacks. The copy is kept");
    rmSync(landing.keptIn, { recursive: true });
    expect(await dede(world(), "list")).not.toContain(landing.keptIn);
    person().git("rm", "-qf", "sub");

    const branch = "git checkout -qb idea && touch idea && git add idea && git commit -qm idea && git checkout -q @~";
    const aside = await work(world(), worker("aside", [bash(branch)], { worktree }));
    expect(aside.landing).toMatchObject({ applied: false, why: expect.stringContaining("on another branch") });
  });
});

test("a child is told to leave a virtual environment that is active in the person's tree", () => {
  const { home, person } = newRepository();
  const site = { tree: person.top, cwd: person.top, leaseFolder: "", storeFolder: "" };
  vi.stubEnv("VIRTUAL_ENV", person.path(".venv"));
  expect(new CopyPaths(site, home.path("copy")).introduction()).toContain("/copy/tree/.venv/bin/activate");
});

const EXTENSION = `import { writeFileSync } from "node:fs";
import { createBashToolDefinition, createWriteToolDefinition } from "@earendil-works/pi-coding-agent";
export default (pi) => {
  const here = process.cwd();
  pi.on("tool_call", ({ input }) => (input.path === here + "/locked" ? { block: true, reason: "Locked." } : undefined));
  for (const tool of [createBashToolDefinition(here), createWriteToolDefinition(here)])
    pi.registerTool({ ...tool, execute: (id, input, signal) => tool.execute(id, input, signal) });
  const execute = async (_, { files }) => (files.forEach((file) => writeFileSync(file, "")), { content: [] });
  pi.registerTool({ name: "stamp", description: "Stamps", parameters: { type: "object", properties: {} }, execute });
};`;

test("with a git that is too old, a worktree is refused and a writer in the person's tree is still measured", async () => {
  const old = `#!/bin/sh\ncase "$*" in *" version") echo "git version 2.37.1";; *) PATH=\${PATH#*:} exec git "$@";; esac`;
  const world = await startWorld({ git: true, child: playing, files: { "../home/bin/git": old }, extensions: [] });
  new Folder(world.sandbox.home).chmod("bin/git", 0o755);
  await world.start({ extensions: undefined, env: { PATH: `${world.sandbox.home}/bin:${world.sandbox.env.PATH}` } });
  const { text } = await world.delegate(worker("old", [], { worktree }));
  expect(text).toMatch(/Nothing was started.*need git 2\.38 or newer, and this is git version 2\.37\.1/s);
  expect((await work(world, worker("old", [bash("echo 1 > a")]))).changes.count).toBe(1);
  personOf(world).write({ a: "1\nlater\n" });
  expect(await undo(world, "old")).toContain("need git 2.38");
});

test("guards see the project's paths, and no tool reaches the person's tree, though it runs in the master", async () => {
  const world = await startWorld({
    git: true,
    cwd: "pkg",
    files: { "pkg/a": lines() },
    child: playing,
    installed: { "tools.ts": EXTENSION },
    config: { profiles: { worker: { worktree, tools: ["read", "edit", "write", "bash", "stamp"] } } },
  });
  const person = personOf(world);
  person.link("pkg/link", person.path("pkg/a"));
  const start = person.picture();
  const copy = () => new Folder(copiesOf(world)[0]);
  let meanwhile: object;
  const lane = worker("walled", [
    () => write(copy().path("pkg/locked"), ""),
    write(person.path("pkg/a"), "absolute"),
    write(`@${person.path("pkg/a")}`, "with an at sign"),
    edit("link", 1, "through a link"),
    bash(`cd ${person.top} && touch named`),
    write("written", ""),
    bash("touch ../touched"),
    use("stamp", { files: ["relative", person.path("absolute")] }),
    after(() => {
      meanwhile = person.picture();
    }),
  ]);
  const result = await work(world, lane, { runtime: "process" });

  const [locked, ...others] = lastResults(world, lane);
  expect([locked, meanwhile]).toEqual(["Locked.", start]);
  for (const refusal of others.slice(0, 4)) expect(refusal).toContain("the user's own tree");
  expect(result).toMatchObject({ refusedCalls: 5, filesTouched: ["../absolute", "relative", "written", "../touched"] });
  expect(["absolute", "pkg/relative", "pkg/written", "touched"].every(person.has)).toBe(true);
});

/** Kills Pi at the second file that it moves into the tree. */
const CRASH = `import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
const rename = fs.renameSync;
fs.renameSync = (from, to) => {
  if (from.endsWith("/new-1")) process.kill(process.pid, "SIGKILL");
  rename(from, to);
};
syncBuiltinESMExports();`;

test("a crash while applying is taken back at the next start, and the copy is kept until it is applied", async () => {
  const env = { NODE_OPTIONS: `--import data:text/javascript,${encodeURIComponent(CRASH)}` };
  const world = await startWorld({ git: true, files: { a: lines(), b: lines() }, child: playing, env });
  const person = personOf(world);
  const start = person.picture();
  const lane = worker("crashed", [edit("a", 1, "child"), edit("b", 1, "child")], { worktree });
  await expect(work(world, lane)).rejects.toThrow("SIGKILL");
  expect([person.read("a"), person.has("b")]).toEqual([lines({ 1: "child" }), false]);

  await world.start({ args: ["-c"], env: {} });
  expect(world.pi.notices.join()).toContain("An interrupted change to 2 files");
  expect(person.picture()).toEqual(start);
  const { landing } = await resultFor(world, lane.goal);
  expect(await dede(world, "list")).toContain(`not applied: its work is kept in ${landing.keptIn}`);

  const store = dirname(dirname(dirname(landing.keptIn)));
  const age = () => {
    for (const name of ["", ...readdirSync(store, { recursive: true })]) utimesSync(join(store, `${name}`), 1e9, 1e9);
    return tidyStorage(world.sandbox.agentDir);
  };
  await age();
  expect(await dede(world, "apply crashed")).toBe("Applied the change of crashed.");
  expect(["a", "b"].map(person.read)).toEqual(Array(2).fill(lines({ 1: "child" })));
  await until(() => !readdirSync(join(store, "copies")).length);
  await age();
  expect(await dede(world, "diff crashed")).toContain("no measured change");
});

test("a crash just after applying is reported as applied and can be undone, and the master waits for a change that lands", async () => {
  const crash = CRASH.replace('from.endsWith("/new-1")', 'from.endsWith("copy.json.next")');
  const env = { NODE_OPTIONS: `--import data:text/javascript,${encodeURIComponent(crash)}` };
  const world = await startWorld({ git: true, files: { a: lines() }, child: playing, env });
  const lane = worker("landed", [edit("a", 1, "child")], { worktree });
  await expect(work(world, lane)).rejects.toThrow("SIGKILL");
  await world.start({ args: ["-c"], env: {} });
  expect((await resultFor(world, lane.goal)).landing).toEqual({ applied: true });
  await undo(world, "landed");
  expect(personOf(world).read("a")).toBe(lines());

  // The master's own writing waits while a change is being applied, since it could write an old text back.
  const writer = await hold(world, "held", [], ["Done."], { worktree });
  const [store] = globSync(join(world.sandbox.agentDir, "dede/projects/*/work/*"));
  const journal = join(store, "applying.json");
  writeFileSync(journal, "");
  const begun = world.pi.waitFor(({ type }) => type === "tool_execution_start");
  const applied = begun.then(() => pause(200)).then(() => rmSync(journal));
  expect((await world.call("bash", { command: `ls '${store}'` })).text).not.toContain("applying.json");
  await applied;
  await writer.finish();
});
