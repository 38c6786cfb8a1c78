import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { FLAGS } from "../src/child/search/flags.ts";
import { GIT_FLAGS } from "../src/child/search/git.ts";
import { git, isAccepted, locally, scratchHome, WAYS, write } from "./support/search.ts";

const root = scratchHome();
const repo = join(root, "repo");

/** A program that leaves a marker when it is started. */
function trap(name: string): string {
  const path = join(root, "traps", name);
  write(path, `#!/bin/sh\n: > '${root}/marker-${name}'\n`);
  return path;
}

function snapshot(): Record<string, string> {
  const entries = fs.readdirSync(root, { recursive: true, withFileTypes: true });
  return Object.fromEntries(
    entries.map((entry) => {
      const path = join(entry.parentPath, entry.name);
      return [path, entry.isFile() ? fs.readFileSync(path, "base64") : ""];
    }),
  );
}

beforeAll(() => {
  const sub = join(repo, "sub");
  for (const folder of [sub, repo]) {
    for (const name of ["a.ts", "b.md", "same.txt"]) write(join(folder, name), "one\n");
    git(folder, "init", "-q");
    git(folder, "add", ".");
    git(folder, "commit", "-qm", "first");
  }
  write(join(repo, "a.ts"), "two\n");
  git(repo, "commit", "-qam", "second");
  write(join(repo, "b.md"), "put aside\n");
  git(repo, "stash");
  const signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----";
  write(join(root, "signed"), `${git(repo, "cat-file", "commit", "HEAD").replace("\n\n", `\n${signature}\n\n`)}\n`);
  git(repo, "update-ref", "HEAD", git(repo, "hash-object", "-w", "-t", "commit", join(root, "signed")));

  git(repo, "config", "uploadpack.allowFilter", "true");
  git(root, "clone", "-q", "--no-checkout", "--filter=blob:none", `file://${repo}`, "partial");
  git(join(root, "partial"), "config", "remote.origin.uploadpack", trap("fetch"));

  for (const [folder, name] of [
    [repo, "Top.v1"],
    [sub, "inner"],
  ] as const) {
    // Edits that keep the size make git read the file through its filter.
    for (const file of ["a.ts", "b.md"]) write(join(folder, file), "new\n");
    fs.utimesSync(join(folder, "same.txt"), 1, 1);
    write(join(folder, ".git/info/attributes"), `*.ts diff=x filter=${name}\n*.md diff=y filter=long\n`);
    write(join(folder, ".git/hooks/post-index-change"), fs.readFileSync(trap("hook"), "utf8"));
    const settings = {
      "diff.external": trap("external"),
      "diff.x.command": trap("driver"),
      "diff.y.textconv": trap("textconv"),
      "diff.submodule": "diff",
      "status.submoduleSummary": "true",
      "core.fsmonitor": trap("fsmonitor"),
      "core.pager": trap("pager"),
      [`filter.${name}.clean`]: trap(`clean-${name}`),
      [`filter.${name}.required`]: "true",
      [`filter.${name}.smudge`]: trap("smudge"),
      "submodule.recurse": "true",
      "pager.branch": trap("pager"),
      "filter.long.process": trap("process"),
      "gpg.program": trap("gpg"),
      "log.showSignature": "true",
      "pretty.signed": "%G? %s",
      "format.pretty": "%G? %s",
    };
    for (const [key, value] of Object.entries(settings)) git(folder, "config", key, value);
  }
  // Names that would do harm as a flag, as the end of an -exec, or as the name of a branch.
  for (const name of ["--pre=pre", "--output=x", "-ox", "-i", "-delete", ";", "refname"])
    write(join(repo, name), "one\n");
  write(join(repo, "names"), `--pre=${trap("pre")}\n-i\na.ts\n`);
  write(join(root, "rgrc"), `--pre=${trap("pre")}\n`);
  vi.stubEnv("RIPGREP_CONFIG_PATH", join(root, "rgrc"));
});

const flagsOf = (table = ""): string[] => table.split(/\s+/).map((entry) => entry.replace("?", "").replace("=", " 1"));
const WRITING_FLAGS = ["-o x", "-i", "-O", "-d", "-f", "--output=x", "--textconv", "--filters", "--dirty", "-delete"];
const OPERANDS = ["a.ts", "b.md", "x", "*", "?*", ".", "--", "-", "HEAD", "HEAD:b.md", "one", "1p", "'w x'", "1e"];
const STARTERS = ["", "", "cat names | xargs ", "ls | xargs -I{} ", "find . -maxdepth 1 -exec "];
const TABLES = [...Object.entries(FLAGS), ...Object.entries(GIT_FLAGS).map(([verb, table]) => [`git ${verb}`, table])];

const anyCommand = fc.constantFrom(...TABLES).chain(([program, table]) => {
  const words = [flagsOf(table), OPERANDS, OPERANDS, WRITING_FLAGS].map((list) => fc.constantFrom(...list));
  return fc.tuple(fc.constantFrom(...STARTERS), fc.array(fc.oneof(...words), { maxLength: 4 })).map(([start, args]) => {
    return `${start}${program} ${args.join(" ")}${start.startsWith("find") ? " {} +" : ""}`;
  });
});

describe.each(WAYS)("in a repository whose configuration starts programs, %s", (_, run) => {
  test.each([
    ["rg -n -g '*.ts' -C3 --type=ts new", "a.ts:1:new"],
    ["grep -rn new --include=*.md .", "b.md:1:new"],
    ["find . -not -path '*/node_modules/*' \\( -name '*.ts' -o -name '*.md' \\) -mtime -1", "./a.ts"],
    ["ls -la *.ts", "a.ts"],
    ["git status", "modified:   a.ts"],
    ["git status --short -b -uno", " M b.md"],
    ["git --no-pager diff", "+new"],
    ["git diff --stat", "2 files changed"],
    ["git diff HEAD~1 -U1 -- b.md", "-one"],
    ["git diff --no-index a.ts same.txt", "+one"],
    ["git -C sub diff", "+new"],
    ["git log --oneline -5", "second"],
    ["git log -p -m -S one", "+one"],
    ["git log -L 1,1:b.md", "+one"],
    ["git log --pretty=signed", "second"],
    ["git show", "+two"],
    ["git show HEAD:b.md", "one"],
    ["git -C ../partial show", ""],
    ["git blame b.md", "new"],
    ["git blame a.ts", "new"],
    ["git grep new", "b.md:new"],
    ["git cat-file -p HEAD:b.md", "one"],
    ["git ls-files -m", "a.ts"],
    ["git stash list -p", "+put aside"],
    ["git stash show -p", "+put aside"],
    ["git reflog -p", "+two"],
    ["git 'stash list'", "stash@{0}"],
    ["git reflog --pretty=signed", ""],
    ["git stash list --pretty=signed HEAD; git stash show --pretty=signed", "second"],
    ["git shortlog HEAD; git rev-list --oneline HEAD; git diff-tree -p HEAD", "+two"],
    ["git branch --sort *", ""],
    ["git log *", ""],
    ["rg one *", "./--pre=pre:one"],
    ["sort -- -ox; sort *x", "one"],
    ["sed -n 1p ?i a.ts", "one"],
    ["find *", "./-delete"],
    ["cat names | xargs rg new", "a.ts:new"],
    ["cat names | xargs sed -n 1p", "one"],
    ["printf -v 'a[$(echo > x)]' 1; test -v 'a[$(echo > x)]'", ""],
  ])("%s answers and changes nothing", async (command, expected) => {
    const before = snapshot();
    expect((await run(command, repo)).output).toContain(expected);
    expect(snapshot()).toEqual(before);
  });

  test("no accepted command changes anything", async () => {
    const before = snapshot();
    await fc.assert(
      fc.asyncProperty(
        anyCommand.filter((command) => isAccepted(command)),
        async (command) => {
          await run(command, repo);
          expect(snapshot()).toEqual(before);
        },
      ),
      { seed: 6, numRuns: 100, endOnFailure: true },
    );
  });

  test("a filter that cannot be overridden stops git", async () => {
    git(repo, "config", "filter.a=b.clean", trap("odd"));
    onTestFinished(() => void git(repo, "config", "--remove-section", "filter.a=b"));
    expect(await run("git status", repo).then(({ output }) => output, String)).toContain("cannot be switched off");
  });
});

test("no allowed git flag changes anything", async () => {
  const before = snapshot();
  const verbs = Object.keys(GIT_FLAGS).filter((verb) => GIT_FLAGS[verb] !== GIT_FLAGS.log);
  for (const verb of ["diff", "show", ...verbs]) {
    const operand = { blame: "b.md", grep: "new" }[verb] ?? "";
    const commands = flagsOf(GIT_FLAGS[verb]).map((flag) => `git ${verb} ${flag} ${operand}`);
    await locally(commands.join("\n"), repo);
  }
  expect(snapshot()).toEqual(before);
});

test("the same commands spring the traps when they are run as written", () => {
  onTestFinished(() => {
    for (const marker of fs.globSync("marker-*", { cwd: root })) fs.rmSync(join(root, marker));
  });
  // The trap filters fail, which would stop git before it reached a diff driver.
  const unfiltered = "-c filter.long.process= -c filter.Top.v1.required=false";
  const commands = [`${unfiltered} show --ext-diff`, `${unfiltered} log -p`, "diff", "status", "-C ../partial show"];
  for (const command of commands) spawnSync("git", command.split(" "), { cwd: repo });
  spawnSync("rg", ["x", "a.ts"], { cwd: repo });
  const markers = ["driver", "textconv", "fsmonitor", "clean-Top.v1", "process", "gpg", "fetch", "pre"];
  expect(fs.readdirSync(root)).toEqual(expect.arrayContaining(markers.map((name) => `marker-${name}`)));
});
