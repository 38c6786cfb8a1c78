import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { Worktree } from "../src/changes/worktree.ts";
import { BINARY, Folder, hasUnlandedWork, lines, newRepository, ODD_NAMES } from "./support/repositories.ts";

describe("a copy", () => {
  it("holds the exact working state, and nothing done in it reaches the person's git or runs a hook", async () => {
    const { home, person, copy } = newRepository({ a: "1", gone: "1", "pkg/b": "1", ".gitignore": "*.log\n" });
    person.write({
      a: "staged",
      gone: null,
      "x.log": "log",
      ...Object.fromEntries(ODD_NAMES.map((name) => [name, name])),
    });
    person.git("add", "a");
    person.write({ a: "unstaged" });
    for (const hook of ["post-checkout", "pre-commit", "post-index-change", "reference-transaction"]) {
      home.write({ [`hooks/${hook}`]: '#!/bin/sh\ntouch "$HOME/ran"\n' });
      home.chmod(`hooks/${hook}`, 0o755);
    }
    person.git("config", "--global", "core.hooksPath", home.path("hooks"));
    const git = person.picture(".git");
    const { worktree, child, snapshots, leftOut } = await copy("copy", person.path("pkg"));
    expect([child.picture(), leftOut, worktree.cwd]).toEqual([person.picture(), [], child.path("pkg")]);
    expect(child.git("status", "-s")).toBe("");
    child.write({ a: "stashed" });
    child.git("stash");
    expect(await hasUnlandedWork(worktree)).toBe(true);
    child.git("config", "user.name", "child");
    child.commit({ "pkg/b": "committed", bin: BINARY });
    child.write({ "-rf": null });
    const measured = await worktree.measure();
    expect(measured.files.map(({ path }) => path)).toEqual(["-rf", "bin", "pkg/b"]);
    expect(await snapshots.diff(measured.before, measured.after)).toContain("+committed");
    const { before = "", after = "" } = await worktree.land();
    expect(person.picture()).toEqual(child.picture());
    await worktree.remove();
    expect(await snapshots.diff(before, after)).toContain("+committed");
    await snapshots.undo([{ before, after }]);
    expect(person.read("pkg/b")).toBe("1");
    expect(person.picture(".git")).toEqual(git);
    expect(home.has("ran")).toBe(false);
  });

  it("has ignored files of its own, whose links stay inside it, up to a size", async () => {
    const { person, copy } = newRepository({ ".gitignore": "modules/\nbuild/\n.env\n" });
    person.write({ ".env": "key", "modules/tool/run": "1", "modules/linked/.git": "gitdir: elsewhere" });
    person.chmod(".env", 0o600);
    person.link("modules/relative", "tool/run");
    person.link("modules/absolute", person.path("modules/tool/run"));
    person.link("modules/escapes", "../../outside");
    person.hollow("build/huge", 2 * 1024 ** 3);
    const { child, leftOut, worktree } = await copy();
    expect(leftOut).toEqual(["build/", "modules/escapes", "modules/linked/.git"]);
    expect(child.mode(".env")).toBe(0o600);
    child.write({ "modules/relative": "2", "modules/absolute": "3" });
    expect([person.read("modules/tool/run"), child.read("modules/tool/run")]).toEqual(["1", "3"]);
    expect(await hasUnlandedWork(worktree)).toBe(false);
  });

  it("has a virtual environment and links that lead to its own code, however they spell the person's", async () => {
    const { home, person, copy } = newRepository({ ".gitignore": ".venv\n", "src/m.py": "person" });
    const files = (top: string) => ({
      ".venv/bin/pytest": `#!${top}/.venv/bin/python\n`,
      ".venv/lib/m.pth": `${top}/src\n${person.top}-other\n`,
      ".venv/lib/__editable___m_finder.py": `MAPPING = {"m": "${top}/src"}\n`,
    });
    person.write(files(person.top));
    home.link("alias", person.top);
    person.link(".venv/linked", home.path("alias/src"));
    const { child } = await copy();
    child.write({ "src/m.py": "child" });
    for (const [name, text] of Object.entries(files(child.top))) expect(child.read(name)).toBe(text);
    expect(child.read(".venv/linked/m.py")).toBe("child");
  });

  it("has only the ignored files that .worktreeinclude names", async () => {
    const { person, copy } = newRepository({ ".gitignore": "*.log\nlocal/\n", ".worktreeinclude": "*.key\n" });
    person.write({ "a.log": "", "local/a.key": "1", "local/other": "", "untracked.key": "2" });
    const { child, leftOut } = await copy();
    expect(leftOut).toEqual(["a.log"]);
    expect(["local/a.key", "untracked.key", "local/other", "a.log"].map(child.has)).toEqual([true, true, false, false]);
  });

  it("keeps a waiting folder, replaces a half-made copy, and never replaces a whole one", async () => {
    const { home, person, open } = newRepository({ "pkg/a": "1" });
    const worktree = new Worktree(await open(person.path("pkg")), home.path("copy"));
    home.write({ "copy/unfinished": "", "copy/tree/.git/index": "torn", "copy/tree/pkg/stale": "" });
    const { ino } = fs.statSync(worktree.cwd);
    expect(worktree.exists).toBe(false);
    await worktree.create();
    expect(fs.statSync(worktree.cwd).ino).toBe(ino);
    await expect(worktree.create()).rejects.toThrow("already a copy");
    expect(new Folder(worktree.top).picture()).toEqual(person.picture());
    await Promise.all([worktree.remove(), worktree.create()]);
    expect(await hasUnlandedWork(worktree)).toBe(false);
    home.write({ "copy/copy.json": "torn" });
    await expect(worktree.create()).rejects.toThrow("already a copy");
  });

  it("leaves nothing behind when it fails", async () => {
    const { home, open } = newRepository({ a: "1" });
    const snapshots = await open();
    const missing = new Worktree(snapshots, home.path("missing"));
    await expect(new Worktree(snapshots, home.path("copy")).create(undefined, missing)).rejects.toThrow("no copy");
    await expect(missing.create(AbortSignal.abort())).rejects.toThrow();
    expect(fs.readdirSync(home.top).sort()).toEqual([".gitconfig", "project", "store"]);
  });

  it("takes the person's version of a file that they have stopped ignoring", async () => {
    const { person, copy } = newRepository({ ".gitignore": "settings\n" });
    person.write({ settings: "old" });
    const { worktree, child } = await copy();
    person.write({ ".gitignore": "", settings: "new" });
    expect(await worktree.refresh()).toEqual({ conflicts: [] });
    expect([child.read("settings"), await hasUnlandedWork(worktree)]).toEqual(["new", false]);
  });

  it("can start with another's work", async () => {
    const { person, copy } = newRepository({ a: lines(), b: "1\n" });
    const old = await copy("old");
    old.child.write({ a: lines({ 0: "child" }), b: "child\n" });
    person.write({ a: lines({ 19: "person" }), b: "person\n" });
    const untouched = [old.child.picture(), old.child.picture(".git")];
    const { child, worktree, conflicts } = await copy("new", undefined, old.worktree);
    expect([conflicts, await worktree.refresh()]).toEqual([["b"], { conflicts: ["b"] }]);
    child.write({ b: "both\n" });
    await worktree.land();
    expect([person.read("a"), person.read("b")]).toEqual([lines({ 0: "child", 19: "person" }), "both\n"]);
    expect([old.child.picture(), old.child.picture(".git")]).toEqual(untouched);
  });
});

describe("landing", () => {
  it("is not harmed by a look at the copy while that is being brought up to date", async () => {
    const files = (text: string) => Object.fromEntries([...Array(300).keys()].map((name) => [`f${name}`, text]));
    const { person, copy } = newRepository(files("old"));
    const { worktree, child, snapshots } = await copy();
    child.write({ own: "work" });
    person.write(files("new"));
    const refreshed = worktree.refresh();
    while (child.read("f0") === "old") await setImmediate();
    const seen = await new Worktree(snapshots, child.path("..")).measure();
    await refreshed;
    expect([seen.files.map(({ path }) => path), child.read("f0"), child.read("f299")]).toEqual([["own"], "new", "new"]);
  });

  it("merges a rename with an edit, happens once, and carries a follow-up that reverts itself", async () => {
    const { home, person, copy, open } = newRepository({ a: lines(), b: "1\n" });
    const { child } = await copy();
    const worktree = new Worktree(await open(), home.path("copy"));
    child.write({ a: lines({ 0: "child" }), b: "2\n" });
    person.write({ a: null, moved: lines({ 19: "person" }) });
    person.chmod("b", 0o600);
    expect(await worktree.land()).toMatchObject({ kind: "applied", files: ["b", "moved"] });
    expect(person.read("moved")).toBe(lines({ 0: "child", 19: "person" }));
    expect(await worktree.land()).toMatchObject({ kind: "applied", files: [] });
    expect(await hasUnlandedWork(worktree)).toBe(false);
    child.write({ b: "1\n" });
    await worktree.land();
    expect([person.read("b"), person.mode("b")]).toEqual(["1\n", 0o600]);
  });

  it("writes nothing on a conflict, and waits until the child has resolved it", async () => {
    const { person, copy } = newRepository({ a: "1\n", bin: BINARY, gone: "1" });
    const { worktree, child } = await copy();
    child.write({ a: "child\n", bin: "\0child", fresh: "new" });
    person.commit({ a: "person\n", bin: "\0person", gone: null });
    const start = person.picture();
    expect(await worktree.land()).toMatchObject({ kind: "conflict", files: ["a", "bin"] });
    expect(await worktree.refresh()).toEqual({ conflicts: ["a", "bin", "bin~dede-person"] });
    expect(child.read("a")).toBe("<<<<<<< dede-child\nchild\n=======\nperson\n>>>>>>> dede-person\n");
    expect([child.read("bin"), child.read("bin~dede-person")]).toEqual(["\0child", "\0person"]);
    expect(child.git("status", "-s")).toBe(" M a\n M bin\n?? bin~dede-person\n?? fresh\n");
    expect(await worktree.land()).toMatchObject({ kind: "conflict", files: ["a", "bin~dede-person"] });
    expect(person.picture()).toEqual(start);
    child.write({ a: "both\n", "bin~dede-person": null });
    expect(await worktree.land()).toMatchObject({ kind: "applied", files: ["a", "bin", "fresh"] });
    expect(person.picture()).toEqual(child.picture());
  });

  it("survives the person's pruning of what they had staged", async () => {
    const { person, copy } = newRepository({ a: "1" });
    person.write({ a: lines() });
    person.git("add", "a");
    const { worktree, child } = await copy();
    person.commit({ a: lines({ 19: "person" }) });
    person.git("gc", "-q", "--prune=now");
    child.write({ a: lines({ 0: "child" }) });
    await worktree.land();
    expect(person.read("a")).toBe(lines({ 0: "child", 19: "person" }));
  });

  it("neither overwrites nor deletes ignored files when the child edits .gitignore", async () => {
    const { person, copy } = newRepository({ ".gitignore": ".env\nlib/\n", notes: "mine" });
    person.write({ ".env": "key", "lib/built": "1", draft: "mine" });
    const { worktree, child, snapshots } = await copy();
    child.write({ ".gitignore": "draft\n", ".env": "changed", "lib/source": "new" });
    expect(await worktree.land()).toMatchObject({ kind: "conflict", files: [".env"] });
    child.write({ ".env": "key" });
    const { before = "", after = "", files } = await worktree.land();
    expect(files).toEqual([".gitignore", "lib/source"]);
    await worktree.refresh();
    expect(await hasUnlandedWork(worktree)).toBe(false);
    await snapshots.undo([{ before, after }]);
    expect([".env", "lib/built", "draft"].map(person.read)).toEqual(["key", "1", "mine"]);
    expect(person.has("lib/source")).toBe(false);
  });

  it("does not write through an ignored link, or over a folder with ignored files", async () => {
    const { home, person, copy } = newRepository({ a: "1", "folder/b": "1" });
    const { worktree, child } = await copy();
    home.write({ "outside/kept": "" });
    person.write({ ".git/info/exclude": "out\n*.log\n", "folder/x.log": "log" });
    person.link("out", home.path("outside"));
    const start = person.picture();
    child.write({ a: "2", "out/new": "x" });
    expect(await worktree.land()).toMatchObject({ kind: "conflict", files: ["out/new"] });
    child.write({ out: null, folder: null });
    child.write({ folder: "a file" });
    expect(await worktree.land()).toMatchObject({ kind: "conflict", files: ["folder"] });
    expect([person.picture(), home.has("outside/new")]).toEqual([start, false]);
  });

  it("names work that cannot come back", async () => {
    const { home, person, copy } = newRepository({ a: "1" });
    home.git("clone", "-q", person.top, "library");
    person.git("submodule", "add", "-q", home.path("library"), "sub");
    const { worktree, child, leftOut } = await copy();
    expect([leftOut, await hasUnlandedWork(worktree)]).toEqual([["sub/"], false]);
    child.write({ a: "2", "sub/new": "x" });
    child.git("init", "-q", "nested");
    child.hollow("huge", 1024 ** 3);
    expect((await worktree.measure()).stranded.sort()).toEqual(["huge", "nested/", "sub/"]);
    expect(await worktree.land()).toMatchObject({ kind: "applied", files: ["a"] });
    expect(await hasUnlandedWork(worktree)).toBe(true);
  });
});
