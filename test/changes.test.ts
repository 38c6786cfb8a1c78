import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { checkCanMerge, findRepository, topFolderOf } from "../src/changes/repository.ts";
import { Snapshots } from "../src/changes/snapshots.ts";
import { BINARY, Folder, lines, newRepository, ODD_NAMES } from "./support/repositories.ts";

describe("finding a repository", () => {
  it("gives the real top and the prefix, whatever git variables are inherited", async () => {
    const { home, person, turn } = newRepository({ "pkg/a": "1" });
    home.link("shortcut", person.path("pkg"));
    for (const name of ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"]) vi.stubEnv(name, home.path("elsewhere"));
    expect(topFolderOf(home.path("shortcut"))).toBe(person.top);
    expect(await findRepository(home.path("shortcut"))).toMatchObject({ top: person.top, prefix: "pkg/" });
    const { paths } = await turn(() => person.write({ "pkg/a": "2", b: "" }), person.path("pkg"));
    expect(paths).toEqual(["b", "pkg/a"]);
    expect(home.has("elsewhere")).toBe(false);
  });

  it("names the cause when there is no repository, no git or an old git", async () => {
    const { home, person } = newRepository();
    expect(topFolderOf(home.top)).toBeUndefined();
    await expect(findRepository(home.top)).rejects.toThrow("not in a git repository");
    await checkCanMerge();
    const programs = fs.mkdtempSync(join(tmpdir(), "dede-"));
    onTestFinished(() => fs.rmSync(programs, { recursive: true }));
    vi.stubEnv("PATH", programs);
    await expect(findRepository(person.top)).rejects.toThrow("git is not installed");
    fs.writeFileSync(join(programs, "git"), "#!/bin/sh\necho git version 2.37.9\n", { mode: 0o755 });
    await expect(checkCanMerge()).rejects.toThrow(/2\.38 or newer.*2\.37\.9/);
  });
});

describe("snapshots", () => {
  it("measure every kind of change, and undo takes each back", async () => {
    const odd = (content: string) => Object.fromEntries(ODD_NAMES.map((name) => [name, content + name.length]));
    const { person, turn } = newRepository({ ...odd("old"), edit: "a\nb\n", gone: "x\n", moved: lines(), bin: BINARY });
    person.commit({ "folder/in": "in\n", file: "file\n", plain: "plain\n" });
    const [start, git] = [person.picture(), person.picture(".git")];
    const { changes, snapshots, before, after, undo } = await turn(() => {
      person.write({ ...odd("new"), edit: "a\nc\nd\n", gone: null, bin: Buffer.concat([BINARY, BINARY]) });
      person.write({ folder: null, file: null, plain: null, "new/deep/one": "1\n" });
      person.write({ folder: "now a file\n", "file/in": "now a folder\n" });
      person.move("moved", "here");
      person.link("plain", "edit");
    });
    expect(changes).toEqual(
      expect.arrayContaining([
        { path: "edit", kind: "modified", added: 2, removed: 1 },
        { path: "gone", kind: "deleted", added: 0, removed: 1 },
        { path: "here", kind: "renamed", from: "moved", added: 0, removed: 0 },
        { path: "bin", kind: "modified", added: 0, removed: 0, binary: true },
        { path: "new/deep/one", kind: "added", added: 1, removed: 0 },
        ...ODD_NAMES.map((path) => ({ path, kind: "modified", added: 1, removed: 1 })),
      ]),
    );
    const butStar = changes.flatMap(({ path, from = path }) => (path === "*" ? [] : [path, from]));
    expect((await snapshots.diff(before, after, butStar)).match(/^diff .*/gm)).toEqual(["diff --git a/* b/*"]);
    expect(await snapshots.compare(before, after, ["edit"])).toEqual(changes.filter(({ path }) => path !== "edit"));
    expect((await undo()).kind).toBe("applied");
    expect(person.picture()).toEqual(start);
    expect(person.picture(".git")).toEqual(git);
  });

  type World = ReturnType<typeof newRepository>;
  it.each<[string, (world: World) => unknown]>([
    ["a held index.lock", ({ person }) => person.write({ ".git/index.lock": "" })],
    ["a split index", ({ person }) => person.git("update-index", "--split-index")],
    ["assume-unchanged", ({ person }) => person.git("update-index", "--assume-unchanged", "a")],
    ["skip-worktree", ({ person }) => person.git("update-index", "--skip-worktree", "a")],
    ["a sparse index", ({ person }) => person.git("sparse-checkout", "set", "--sparse-index", "other")],
    ["a tracked file that is ignored", ({ person }) => person.write({ ".git/info/exclude": "a\n" })],
    ["no commits", ({ person }) => person.write({ ".git/refs/heads/main": null, ".git/index": null })],
    [
      "a merge in progress",
      ({ person }) => {
        person.git("checkout", "-qb", "side");
        person.commit({ a: "side\n", "far/b": null });
        person.git("checkout", "-q", "main");
        person.commit({ a: "main\n", "far/b": "main\n" });
        expect(() => person.git("merge", "side")).toThrow();
      },
    ],
  ])("work with %s, in the tree and in a copy", async (_name, prepare) => {
    const world = newRepository({ a: "1\n", "far/b": "b\n" });
    const { person, turn, copy } = world;
    prepare(world);
    const [start, git] = [person.picture(), person.picture(".git")];
    const { changes, undo } = await turn(() => person.write({ a: "2\n" }));
    expect(changes).toMatchObject([{ path: "a", kind: "modified" }]);
    await undo();
    expect(person.picture()).toEqual(start);
    const { worktree, child } = await copy();
    expect(child.picture()).toEqual(start);
    child.write({ a: "3\n" });
    expect(await worktree.land()).toMatchObject({ kind: "applied", files: ["a"] });
    expect(person.picture(".git")).toEqual(git);
  });

  it("work in a linked worktree of a SHA-256 repository", async () => {
    const { home, person, turn, copy } = newRepository({ a: "1\n" }, ["--object-format=sha256"]);
    person.git("worktree", "add", "-q", home.path("linked"));
    const linked = new Folder(home.path("linked"));
    await (await turn(() => linked.write({ a: "2\n" }), linked.top)).undo();
    expect(linked.read("a")).toBe("1\n");
    expect((await copy("copy", linked.top)).child.git("status", "-s")).toBe("");
  });

  it("leave out and name what they cannot hold", async () => {
    const { home, person, turn } = newRepository({ grows: "small" });
    home.git("clone", "-q", person.top, "library");
    person.git("submodule", "add", "-q", home.path("library"), "sub");
    person.git("init", "-q", "nested");
    person.hollow("huge", 1024 ** 3);
    const { paths, leftOut, undo } = await turn(() => {
      person.write({ a: "1", huge: "small now", "sub/grows": "x", "nested/x": "x" });
      person.hollow("grows", 1024 ** 3);
    });
    expect(leftOut.sort()).toEqual(["grows", "nested/", "sub/"]);
    expect(paths).toEqual(["a"]);
    await undo();
    expect(person.read("huge")).toBe("small now");
  });

  it("give the cause past their limit, and stop on a signal", async () => {
    const { person, open, store } = newRepository({});
    const snapshots = await open();
    await expect(snapshots.take(AbortSignal.abort(new Error("stopped")))).rejects.toThrow("stopped");
    for (let file = 0; file < 33; file++) person.hollow(`big${file}`, 16 * 1024 ** 2);
    await expect(snapshots.take()).rejects.toThrow("more than 512 MiB");
    expect(fs.readdirSync(store).filter((name) => name.startsWith("scratch"))).toEqual([]);
    expect(fs.statSync(store).mode & 0o777).toBe(0o700);
  });

  it("can share a store, even one inside the repository", async () => {
    const { person } = newRepository({ a: "1" });
    person.write({ b: "2" });
    const repository = await findRepository(person.top);
    const taken = await Promise.all([1, 2, 3, 4].map(() => new Snapshots(repository, person.path("store")).take()));
    const another = new Snapshots(repository, person.path("store"));
    const { tree: last } = await another.take();
    for (const { tree } of taken) expect(await another.compare(tree, last)).toEqual([]);
    expect(person.git("status", "-s")).toBe("?? b\n");
  });

  it("bound a diff, and say what was cut", async () => {
    const { person, turn } = newRepository({});
    const { snapshots, before, after } = await turn(() => person.write({ a: `${"x".repeat(39)}\n`.repeat(100_000) }));
    const diff = await snapshots.diff(before, after);
    expect(diff.length).toBeLessThan(2.1 * 1024 ** 2);
    expect(diff.slice(-80)).toContain("x\n[Cut at 2 MiB. The whole change is 100000 lines in 1 file.]\n");
  });
});

describe("undo", () => {
  it("keeps earlier work, staging, later edits and other paths, after a worker that commits", async () => {
    const { person, turn } = newRepository({ a: lines(), other: "1" });
    person.write({ a: lines({ 0: "earlier" }) });
    const { snapshots, record } = await turn(() =>
      person.commit({ a: lines({ 0: "earlier", 9: "child" }), other: "2" }),
    );
    person.write({ a: lines({ 0: "earlier", 9: "child", 19: "later" }) });
    person.git("mv", "a", "b");
    const git = person.picture(".git");
    expect(await snapshots.undo([{ ...record, except: ["other"] }])).toEqual({ kind: "applied", files: ["b"] });
    expect([person.read("b"), person.read("other")]).toEqual([lines({ 0: "earlier", 19: "later" }), "2"]);
    expect(person.picture(".git")).toEqual(git);
  });

  it("takes back all turns or none", async () => {
    const { person, turn } = newRepository({ a: "1\n", b: "1\n" });
    const first = await turn(() => person.write({ a: "2\n", b: "2\n" }));
    const second = await turn(() => person.write({ b: "3\n" }));
    const undo = () => first.snapshots.undo([first.record, second.record]);
    person.write({ a: "person\n" });
    expect(await undo()).toMatchObject({ kind: "conflict", files: ["a"] });
    expect(person.read("b")).toBe("3\n");
    person.write({ a: "2\n" });
    expect(await undo()).toEqual({ kind: "applied", files: ["a", "b"] });
    expect(person.git("status", "-s")).toBe("");
  });

  it("does not put a file where someone else has made a folder", async () => {
    const { person, turn } = newRepository({ a: "file\n" });
    const { snapshots, record } = await turn(() => person.write({ a: null, "a/theirs": "not the child's\n" }));
    expect((await snapshots.undo([{ ...record, except: ["a/theirs"] }])).kind).toBe("conflict");
    expect(person.has("a/theirs")).toBe(true);
  });

  it.each<[string, (person: Folder) => unknown]>([
    ["text=auto", (person) => person.write({ ".gitattributes": "* text=auto\n" })],
    ["autocrlf", (person) => person.git("config", "core.autocrlf", "true")],
    [
      "a filter",
      (person) => {
        person.git("config", "filter.shout.clean", "tr a-z A-Z");
        person.write({ ".gitattributes": "[cmsr]* filter=shout\n" });
      },
    ],
  ])("and landing keep bytes and modes under %s", async (_name, prepare) => {
    const { person, turn, copy } = newRepository();
    prepare(person);
    person.write({ crlf: lines({}, "\r\n"), mixed: "a\r\nb\nc\r\n", secret: "key\r\n", run: "go\n" });
    person.chmod("secret", 0o600);
    person.chmod("crlf", 0o640);
    person.chmod("run", 0o700);
    person.commit();
    person.settle();
    const start = person.picture();
    const work = (folder: Folder): void => {
      folder.write({ crlf: lines({ 3: "new" }, "\r\n"), mixed: "a\r\nB\nc\r\n", run: null });
      folder.move("secret", "hidden");
    };
    const { changes, undo } = await turn(() => work(person));
    const done = person.picture();
    expect(changes[0]).toEqual({ path: "crlf", kind: "modified", added: 1, removed: 1 });
    await undo();
    expect(person.picture()).toEqual(start);
    const { worktree, child } = await copy();
    expect(child.picture()).toEqual(start);
    work(child);
    await worktree.land();
    expect(person.picture()).toEqual(done);
  });

  it("never deletes or shows a file that only stopped being ignored", async () => {
    const { person, turn } = newRepository({ ".gitignore": ".env\nbuild/\nforced\n" });
    person.write({ ".env": "SECRET", "build/out": "SECRET", forced: "SECRET", notes: "mine" });
    const start = person.picture();
    const { paths, snapshots, before, after, undo } = await turn(() => {
      person.write({ ".gitignore": "notes\nforced\n" });
      person.git("add", "-f", "forced");
    });
    expect(paths).toEqual([".gitignore"]);
    expect(await snapshots.diff(before, after)).not.toMatch(/SECRET|mine/);
    await undo();
    expect(person.picture()).toEqual(start);
  });

  it("never deletes an ignored file that was moved into sight", async () => {
    const { person, turn } = newRepository({ ".gitignore": ".env\ndata/\n" });
    person.write({ ".env": "key", "data/rows": "rows" });
    const { paths } = await turn(() => {
      person.move(".env", "env.old");
      person.move("data", "moved");
      person.write({ made: "new" });
    });
    expect(paths).toEqual(["made"]);
  });

  it("does not overwrite an ignored file", async () => {
    const { person, turn } = newRepository({ a: "old" });
    const { undo } = await turn(() => person.write({ a: null }));
    person.write({ ".gitignore": "a\n", a: "precious" });
    person.git("rm", "-q", "--cached", "a");
    expect(await undo()).toMatchObject({ kind: "conflict", files: ["a"] });
    expect(person.read("a")).toBe("precious");
  });

  it("and diff outlive rewritten history and a pruning, once kept", async () => {
    const { person, turn, open } = newRepository({ "in/a": lines(), "far/b": "1" });
    const { snapshots, record, before, after } = await turn(() => person.commit({ "in/a": lines({ 0: "child" }) }));
    await snapshots.keep(before, after);
    person.git("checkout", "-q", "--orphan", "fresh");
    person.commit({ "in/a": lines({ 0: "child", 19: "later" }), "far/b": "2" });
    person.git("branch", "-D", "main");
    person.git("reflog", "expire", "--expire=now", "--all");
    person.git("gc", "-q", "--prune=now");
    const restarted = await open();
    expect(await restarted.diff(before, after)).toContain("+child");
    expect(await restarted.undo([record])).toEqual({ kind: "applied", files: ["in/a"] });
    expect([person.read("in/a"), person.read("far/b")]).toEqual([lines({ 19: "later" }), "2"]);
  });

  it("and landing carry any tree to any other", async () => {
    const content = fc.constantFrom("", "a\r\n", lines(), lines({ 2: "x" }), BINARY, "link", "private", "runnable");
    const tree = fc.array(fc.tuple(fc.constantFrom("a", "a/b", "a/b/c", "a.b", "d", "d/b"), content), { maxLength: 5 });
    const become = (folder: Folder, files: [string, string | Buffer][]): void => {
      for (const name of fs.readdirSync(folder.top))
        if (name !== ".git") fs.rmSync(folder.path(name), { recursive: true });
      for (const [index, [name, text]] of files.entries()) {
        const clashes = ([other]: [string, unknown]) =>
          `${name}/`.startsWith(`${other}/`) || other.startsWith(`${name}/`);
        if (files.slice(0, index).some(clashes)) continue;
        folder.write({ [name]: text });
        if (text === "private" || text === "runnable") folder.chmod(name, text === "private" ? 0o600 : 0o755);
        if (text === "link") folder.write({ [name]: null });
        if (text === "link") folder.link(name, "d");
      }
    };
    const roundTrip = fc.asyncProperty(tree, tree, async (first, second) => {
      const { person, copy } = newRepository();
      become(person, first);
      person.commit();
      const start = person.picture();
      const { worktree, child, snapshots } = await copy();
      become(child, second);
      const { before = "", after = "" } = await worktree.land();
      expect(person.picture()).toEqual(child.picture());
      await snapshots.undo([{ before, after }]);
      expect(person.picture()).toEqual(start);
    });
    await fc.assert(roundTrip, { seed: 1, numRuns: 10 });
  });
});
