import { pathToFileURL } from "node:url";
import { describe, expect, it } from "vitest";
import { changesIn, changesSince } from "../src/changes/review.ts";
import { BINARY, Folder, lines, newRepository, ODD_NAMES } from "./support/repositories.ts";

describe("changesSince", () => {
  it("gives each file its own diff, from a sub-folder and whatever the settings", async () => {
    const { person, open } = newRepository({ ".gitattributes": "crlf text=auto\n", crlf: lines({}, "\r\n") });
    person.commit({ "pkg/staged": "1\n", gone: "gone\n", old: lines({ 1: "old" }), link: "text\n" });
    person.write({ "pkg/staged": "2\n" });
    person.git("add", "-A");
    person.write({ gone: null, link: null, crlf: lines({ 5: "new" }, "\r\n") });
    person.write(Object.fromEntries(ODD_NAMES.map((name, index) => [name, `diff --git odd ${index}\n`])));
    person.move("old", "renamed");
    person.link("link", "target");
    const settings = [
      "diff.noprefix=true",
      "diff.relative=true",
      "diff.external=false",
      "color.ui=always",
      "core.quotepath=true",
    ];
    for (const setting of settings) person.git("config", ...setting.split("="));
    const git = person.picture(".git");
    const { base, files, leftOut } = await changesSince(await open(person.path("pkg")));
    const file = (path: string) => files.find((change) => change.path === path);
    expect(person.picture(".git")).toEqual(git);
    expect([base, leftOut, files.length]).toEqual([person.git("rev-parse", "HEAD").trim(), [], ODD_NAMES.length + 5]);
    for (const [index, name] of ODD_NAMES.entries()) expect(file(name)?.diff).toContain(`+diff --git odd ${index}\n`);
    expect(file("naïve 文")?.diff).toContain("b/naïve 文");
    expect(file("pkg/staged")?.diff).toContain("+++ b/pkg/staged\n@@ -1 +1 @@\n-1\n+2\n");
    expect(file("link")?.diff).toMatch(/-text.*\+target/s);
    expect(file("crlf")).toMatchObject({ added: 1, removed: 1 });
    expect(file("renamed")).toMatchObject({ kind: "renamed", from: "old" });
    expect(file("gone")).toMatchObject({ kind: "deleted" });
  });

  it("keeps to the wanted paths without splitting a rename, and names a change that is only staged", async () => {
    const { person, open } = newRepository({ old: lines(), staged: "1\n", other: "1\n" });
    person.write({ staged: "2\n" });
    person.git("add", "-A");
    person.write({ staged: "1\n", other: "2\n", bin: BINARY });
    person.move("old", "new");
    const isWanted = (path: string) => path === "new" || path === "staged";
    expect(await changesSince(await open(), undefined, { isWanted })).toMatchObject({
      files: [{ path: "new", from: "old" }],
      leftOut: [{ path: "staged", why: "its change is staged, but not in the file" }],
    });
  });

  it("refuses a folder that the repository ignores, where it would see no change", async () => {
    const { person, open } = newRepository({ ".gitignore": "projects/\n" });
    person.write({ "projects/app/a": "new" });
    await expect(changesSince(await open(person.path("projects/app")))).rejects.toThrow("ignores projects/app/");
  });

  it("works before the first commit", async () => {
    const { person, open } = newRepository();
    person.write({ a: "1\n" });
    expect((await changesSince(await open())).files).toMatchObject([{ path: "a", kind: "added" }]);
  });

  it("compares with the merge base, also when detached, and refuses a base that it cannot use", async () => {
    const { home, person, open } = newRepository({ a: "1\n" });
    person.git("checkout", "-qb", "side");
    person.commit({ side: "1\n" });
    person.git("checkout", "-q", "main");
    person.commit({ main: "1\n" });
    person.git("checkout", "-q", "--detach", "side");
    const snapshots = await open();
    expect((await changesSince(snapshots, "main")).files).toMatchObject([{ path: "side" }]);
    for (const base of ["nowhere", "--output=x", "", "main..side", "^main", "main:a"]) {
      await expect(changesSince(snapshots, base)).rejects.toThrow("is not a branch, tag or commit");
    }
    person.git("merge", "-q", "--no-commit", "main");
    expect((await changesSince(snapshots, "main")).files).toMatchObject([{ path: "side" }]);
    home.git("clone", "-q", "--depth=1", "--no-single-branch", "-b", "side", pathToFileURL(person.top).href, "shallow");
    new Folder(home.path("shallow")).write({ a: "2\n" });
    const shallow = await open(home.path("shallow"));
    expect((await changesSince(shallow)).files).toMatchObject([{ path: "a" }]);
    await expect(changesSince(shallow, "origin/main")).rejects.toThrow("shallow clone");
  });

  it("names what it leaves out, and why", async () => {
    const { home, person, open } = newRepository({ a: "1\n" });
    home.git("clone", "-q", person.top, "library");
    for (const name of ["clean", "dirty"]) person.git("submodule", "add", "-q", home.path("library"), name);
    person.commit();
    person.git("init", "-q", "nested");
    person.write({ bin: BINARY, long: "a long line\n".repeat(100_000), "dirty/a": "2\n", z: "1\n" });
    person.hollow("a", 1024 ** 3);
    const git = person.picture(".git");
    const { files, leftOut } = await changesSince(await open());
    expect(files).toMatchObject([{ path: "z", diff: expect.stringContaining("+1") }]);
    expect(Object.fromEntries(leftOut.map(({ path, why }) => [path, why]))).toEqual({
      a: "larger than 16 MiB",
      bin: "binary, or too large to compare",
      long: "its diff is larger than 1 MiB",
      "dirty/": "submodule",
      "nested/": "nested repository",
    });
    expect(person.picture(".git")).toEqual(git);
  });
});

describe("changesIn", () => {
  it("gives the net change of several turns, and nothing that anyone else did", async () => {
    const { person, turn } = newRepository({ own: lines(), shared: lines(), theirs: "1\n" });
    person.write({ own: lines({ 0: "earlier" }) });
    const first = await turn(() =>
      person.write({
        own: lines({ 0: "earlier", 10: "draft" }),
        shared: lines({ 1: "one" }),
        scrap: "1\n",
        theirs: "2\n",
      }),
    );
    person.write({ shared: lines({ 1: "one", 10: "between" }) });
    const second = await turn(() =>
      person.write({
        own: lines({ 0: "earlier", 10: "final" }),
        shared: lines({ 1: "one", 10: "between", 18: "two" }),
        scrap: null,
      }),
    );
    const { files } = await changesIn(first.snapshots, [{ ...first.record, except: ["theirs"] }, second.record]);
    expect(files.map(({ path, diff }) => [path, ...(diff.match(/^\+\w.*/gm) ?? [])])).toEqual([
      ["own", "+final"],
      ["shared", "+one"],
      ["shared", "+two"],
    ]);
  });
});
