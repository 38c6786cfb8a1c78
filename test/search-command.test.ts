import { execFileSync, type SpawnSyncReturns, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { readSearchCommand } from "../src/child/search/command.ts";
import { acceptedForms, SEARCH_FLAGS, type SearchProgram } from "../src/child/search/flags.ts";

const ALL: SearchProgram[] = ["rg", "grep", "find", "ls", "git"];
const RUNS = { seed: 6, numRuns: 300 };
const root = fs.mkdtempSync(join(tmpdir(), "dede-search-"));
const plain = join(root, "plain");
const repo = join(root, "repo");

function write(path: string, text: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, text, { mode: 0o755 });
}

const argsOf = async (command: string): Promise<string[]> => (await readSearchCommand(command, ALL, plain)).args;

beforeAll(() => {
  vi.stubEnv("HOME", root);
  vi.stubEnv("XDG_CONFIG_HOME", root);
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  write(join(root, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
  for (const name of ["src/a.ts", "src/b.ts", "src/[id]/c.ts", "--pre=x.md", "-delete"]) write(join(plain, name), "");
});

afterAll(() => {
  vi.unstubAllEnvs();
  fs.rmSync(root, { recursive: true });
});

describe("reading", () => {
  test.each([
    [String.raw`grep 'a|b$' "foo$" '\bword\b' "a\.b" "a$|b"`, ["a|b$", "foo$", "\\bword\\b", "a\\.b", "a$|b"]],
    ["grep a#b '#c' \\#d ''", ["a#b", "#c", "#d", ""]],
    ["grep '$(x) `y` $Z' \"\\$Z\" 'a\nb'", ["$(x) `y` $Z", "$Z", "a\nb"]],
    ["\n grep -rn \\\n  x .\n", ["-rn", "x", "."]],
    ["grep -e --pre -- --output", ["-e", "--pre", "--", "--output"]],
    ["grep -r --include=*.{ts,md} x", ["-r", "--include=*.ts", "--include=*.md", "x"]],
    ["ls src/*.ts 'src/*.ts' none/*", ["src/a.ts", "src/b.ts", "src/*.ts", "none/*"]],
    ["ls 'src/[id]'/*.ts src/[a].ts", ["src/[id]/c.ts", "src/a.ts"]],
    ["find *", ["./--pre=x.md", "./-delete", "src"]],
  ])("%j reaches the program as a shell would pass it", async (command, args) => {
    expect(await argsOf(command)).toEqual(args);
  });

  test("a leading tilde is the home folder", async () => {
    expect(await argsOf("ls ~/x '~' a~1")).toEqual([join(homedir(), "x"), "~", "a~1"]);
  });

  test.each([
    ["", "empty"],
    ["cat x", "program cat"],
    ["A=1 ls", "program A=1"],
    ["ls | head", "operator |"],
    ["ls 2>/dev/null", "operator >"],
    ["ls\nls", "second command"],
    ["grep #include x", "comment"],
    ["ls 'a", "left open"],
    ["ls $HOME", "Variables"],
    ['ls "$(pwd)"', "substitutions"],
    ['ls "`pwd`"', "substitutions"],
    [`ls ${"{a,b}".repeat(40)}`, "too many"],
    ["rg --pre cat x", "flag --pre"],
    ["rg {--pre=cat,x}", "flag --pre"],
    ["rg -nz x", "flag -z"],
    ["rg --hostname-bin=x y", "flag --hostname-bin"],
    ["rg -e -- --pre=cat", "flag --pre"],
    ["find . -delete", "flag -delete"],
    ["find -- . -delete", "flag --"],
    ["find . -exec ls {} \\;", "flag -exec"],
    ["find . -fprint x", "flag -fprint"],
    ["git commit", "git commit"],
    ["git -c core.pager=x log", "git -c"],
    ["git diff --output=x", "flag --output"],
    ["git diff --ext", "flag --ext"],
    ["git log --format --output=x", "flag --output"],
    ["git log --grep -- --output=x", "needs a value"],
    ["git log --format='%h %+G?'", "gpg"],
    ["git status -v", "flag -v"],
  ])("%j is refused with its cause and the accepted forms", async (command, cause) => {
    await expect(argsOf(command)).rejects.toThrow(cause);
    await expect(argsOf(command)).rejects.toThrow(acceptedForms(ALL));
  });

  test("only the programs on offer are accepted or named", async () => {
    await expect(readSearchCommand("ls", ["git"], plain)).rejects.toThrow(
      "one plain `git diff|show|log|status` command",
    );
  });

  test("any quoted text stays text", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."a1 \n\t'\"\\$`#*?[]{,}~|&;<>()!é😀") });
    await fc.assert(
      fc.asyncProperty(text, async (word) => {
        const single = `'${word.replaceAll("'", "'\\''")}'`;
        const double = `"${word.replace(/["\\$`]/g, "\\$&")}"`;
        expect(await argsOf(`grep -- ${single} ${double}`)).toEqual(["--", word, word]);
      }),
      RUNS,
    );
  });

  test("whatever is accepted splits as it does in bash", async () => {
    const unit = fc.constantFrom(..."ab  '\"\\$#!=", "\\\n", "'a b'", '"a$"', '"\\b"', "{a,b}", "\\ ");
    await fc.assert(
      fc.asyncProperty(fc.string({ unit }), async (text) => {
        const args = await argsOf(`ls . ${text}`).catch(() => undefined);
        if (!args) return fc.pre(false);
        const printed = execFileSync("bash", ["-c", `printf '%s\\0' . ${text}`], { cwd: plain, encoding: "utf8" });
        expect(args).toEqual(printed.split("\0").slice(0, -1));
      }),
      RUNS,
    );
  });

  test("an unquoted operator or expansion is refused wherever it stands", async () => {
    const words = fc.array(fc.constantFrom("a", " ", "'b;'", '"c|"', "\\&")).map((parts) => parts.join(""));
    const syntax = fc.constantFrom(..."|&;<>()\n`", "$x", "$(x)", "$?", "$'x'");
    await fc.assert(
      fc.asyncProperty(words, syntax, words, async (before, middle, after) => {
        await expect(argsOf(`ls ${before}${middle}${after} x`)).rejects.toThrow();
      }),
      RUNS,
    );
  });

  test("rg takes the word after each valued flag as its value, as we do", () => {
    for (const flag of SEARCH_FLAGS.rg.split(/\s+/).filter((entry) => entry.endsWith("="))) {
      const { stderr } = spawnSync("rg", [flag.slice(0, -1)], { cwd: plain, encoding: "utf8" });
      expect(stderr, flag).toMatch(/missing value|requires a value|value is required/);
    }
  });
});

describe("running in a repository whose configuration starts programs", () => {
  const git = (cwd: string, ...args: string[]): string =>
    execFileSync("git", args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();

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

  async function run(command: string): Promise<SpawnSyncReturns<string>> {
    const { program, args, env } = await readSearchCommand(command, ALL, repo);
    const stdio = ["ignore", "pipe", "pipe"] as const;
    return spawnSync(program, args, {
      cwd: repo,
      env: { ...process.env, ...env },
      stdio: [...stdio],
      encoding: "utf8",
    });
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
      fs.copyFileSync(trap("hook"), join(folder, ".git/hooks/post-index-change"));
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
        "filter.long.process": trap("process"),
        "gpg.program": trap("gpg"),
        "log.showSignature": "true",
        "pretty.signed": "%G? %s",
      };
      for (const [key, value] of Object.entries(settings)) git(folder, "config", key, value);
    }
    write(join(root, "rgrc"), `--pre=${trap("pre")}\n`);
    vi.stubEnv("RIPGREP_CONFIG_PATH", join(root, "rgrc"));
  });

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
  ])("%s answers and changes nothing", async (command, expected) => {
    const before = snapshot();
    const { stdout, stderr, error } = await run(command);
    expect(error).toBeUndefined();
    expect(stdout, stderr).toContain(expected);
    expect(snapshot()).toEqual(before);
  });

  test("no allowed git flag changes anything", { timeout: 30_000 }, async () => {
    const before = snapshot();
    for (const entry of SEARCH_FLAGS.git.split(/\s+/)) {
      const flag = entry.replace("?", "").replace("=", " 1");
      await run(`git diff ${flag}`);
      await run(`git show ${flag}`);
    }
    expect(snapshot()).toEqual(before);
  });

  test("a filter that cannot be overridden stops git", async () => {
    git(join(root, "partial"), "config", "filter.a=b.clean", trap("odd"));
    await expect(run("git -C ../partial status")).rejects.toThrow("cannot be switched off");
  });

  test("the same commands spring the traps when they are run as written", () => {
    // The trap filters fail, which would stop git before it reached a diff driver.
    const unfiltered = "-c filter.long.process= -c filter.Top.v1.required=false";
    const commands = [`${unfiltered} show --ext-diff`, `${unfiltered} log -p`, "diff", "status", "-C ../partial show"];
    for (const command of commands) spawnSync("git", command.split(" "), { cwd: repo });
    spawnSync("rg", ["x", "a.ts"], { cwd: repo });
    const markers = ["driver", "textconv", "fsmonitor", "clean-Top.v1", "process", "gpg", "fetch", "pre"];
    expect(fs.readdirSync(root)).toEqual(expect.arrayContaining(markers.map((name) => `marker-${name}`)));
  });
});
