import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { delimiter, join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { acceptedForms, FLAGS } from "../src/child/search/flags.ts";
import { quotedSearch } from "../src/child/search/quoted.ts";
import { searchTool } from "../src/child/search/tool.ts";
import type { Search } from "../src/contract/identity.ts";
import { findProgram } from "../src/processes/programs.ts";
import { ALL, git, inShell, isAccepted, locally, scratchHome, WAYS, write } from "./support/search.ts";

const root = scratchHome();
const repo = join(root, "repo");
const COMMANDS = fs
  .readFileSync(join(import.meta.dirname, "fixtures/search-commands.txt"), "utf8")
  .trim()
  .split("\n");

function usePath(path: string): void {
  const before = process.env.PATH;
  vi.stubEnv("PATH", path);
  onTestFinished(() => void vi.stubEnv("PATH", before));
}

beforeAll(() => {
  const files = {
    "README.md": "# Title\n",
    ".gitignore": "*.log\n",
    "docs/plan.md": "retry: twice\nretry: twice\npause: once\n",
    "src/a.ts": "function retry() {\n  pause();\n}\n",
    "src/b.ts": "pause();\n",
    "src/[id]/c.ts": "retry();\n",
  };
  for (const [name, text] of Object.entries(files)) write(join(repo, name), text);
  for (const command of ["init", "add .", "commit -m first", "tag v1", "checkout -b topic", "remote add origin ../x"]) {
    git(repo, ...command.split(" "));
  }
  for (const command of ["commit -am second", "stash", "status"]) {
    fs.appendFileSync(join(repo, "src/b.ts"), `// ${command}\n`);
    git(repo, ...command.split(" "));
  }
  write(join(repo, "big.txt"), Array.from({ length: 300_000 }, (_, line) => `${line}\n`).join(""));
});

describe.each(WAYS)("%s", (_, run) => {
  const multiline = ["\n# look\nls src &&\n  ls \\\n docs |\n wc -l\n\npwd;\n"];
  test.each([...COMMANDS, ...multiline])("%j gives what bash gives", async (command) => {
    expect(await run(command, repo)).toEqual(inShell("bash", command, repo));
  });

  test("so does any chain of commands", async () => {
    const source = fc.constantFrom("cat docs/plan.md", "ls src", "false", "echo b a", "grep -c x README.md", "pwd");
    const filter = fc.constantFrom("| head -1", "| sort -r", "| uniq", "| grep a", "| wc -l", "| true", ">/dev/null");
    const pipeline = fc.tuple(source, fc.array(filter, { maxLength: 2 })).map((parts) => parts.flat().join(" "));
    const step = fc.tuple(fc.oneof(pipeline, fc.constant("cd .")), fc.constantFrom("&&", "||", ";", "\n"));
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 4 }), async (steps) => {
        const command = steps.flat().slice(0, -1).join(" ");
        expect(await run(command, repo)).toEqual(inShell("bash", command, repo));
      }),
      { seed: 6, numRuns: 40 },
    );
  });

  test("any quoted text stays text", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."a1 \n\t'\"\\$`#*?[]{,}~|&;<>()!é😀") });
    await fc.assert(
      fc.asyncProperty(text, async (word) => {
        const single = `'${word.replaceAll("'", "'\\''")}'`;
        const double = `"${word.replace(/["\\$`]/g, "\\$&")}"`;
        expect((await run(`printf '<%s>' ${single} ${double}`, repo)).output).toBe(`<${word}><${word}>`);
      }),
      { seed: 6, numRuns: 100 },
    );
  });

  test("whatever is accepted splits and expands as it does in bash", async () => {
    const unit = fc.constantFrom(
      ..."ab  '\"\\$#!=*?",
      "\\\n",
      "'a b'",
      '"a$"',
      '"\\b"',
      "{a,b}",
      "\\ ",
      "src/",
      "[ab]",
    );
    const commands = fc.string({ unit }).map((text) => `printf '<%s>' . ${text}`);
    await fc.assert(
      fc.asyncProperty(commands, async (command) => {
        fc.pre(isAccepted(command));
        expect(await run(command, repo)).toEqual(inShell("bash", command, repo));
      }),
      { seed: 6, numRuns: 100 },
    );
  });

  test("a program in the project is not found through a relative entry of PATH", async () => {
    const project = join(root, "impostor");
    write(join(project, "ls"), "#!/bin/sh\necho impostor\n");
    usePath(["", ".", process.env.PATH].join(delimiter));
    expect((await run("ls", project)).output).toBe("ls\n");
  });
});

describe("refusals", () => {
  test.each([
    ["", "empty"],
    ["touch x", "program touch"],
    ["A=1 ls", "program A=1"],
    ["ls | sh", "program sh"],
    ["ls\nrm x", "program rm"],
    ["ls > x", "operator >"],
    ["ls 2>/dev/null/../x", "operator >"],
    ["ls & ls", "operator &"],
    ["(ls)", "operator ("],
    ["ls &&", "missing after"],
    ["| ls", "missing before"],
    ["cd src | ls", "no pipe"],
    ["cd -", "one folder"],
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
    ["sort -ro x", "flag -o"],
    ["sort --compress-program=x", "flag --compress-program"],
    ["uniq a b", "second file"],
    ["uniq - b", "second file"],
    ["uniq *", "second file"],
    ["tail -f x", "flag -f"],
    ["tail +1f x", "follow"],
    ["sed -i 1d x", "flag -i"],
    ["sed -n '1w x'", "sed takes"],
    ["sed -ne1p -e '1e ls'", "sed takes"],
    ["sed 's/a/b/w x'", "sed takes"],
    ["sed 's/[/]/g;s/w x/'", "sed takes"],
    ["sed -n /*/p", "sed takes"],
    ["find . -delete", "flag -delete"],
    ["find -- . -delete", "flag --"],
    ["find . -fprint x", "flag -fprint"],
    ["find . -exec rm {} +", "start rm"],
    ["find . -exec uniq {} +", "start uniq"],
    ["find . -exec grep * -e -delete {} +", "Quote the wildcards"],
    ["find . -exec sed -n '/{}/p' x \\;", "whole file name"],
    ["ls | xargs git", "start git"],
    ["ls | xargs sed -n", "sed takes"],
    ["ls | xargs -I n rg -n x", "only {}"],
    ["git commit", "git commit"],
    ["git -c core.pager=x log", "git -c"],
    ["git diff --output=x", "flag --output"],
    ["git diff --ext", "flag --ext"],
    ["git log --format --output=x", "flag --output"],
    ["git log --grep -- --output=x", "needs a value"],
    ["git log --format='%h %+G?'", "gpg"],
    ["git rev-list --pretty=named HEAD", "flag --pretty"],
    ["git branch --format='%(signature)'", "gpg"],
    ["git status -v", "flag -v"],
    ["git grep -O x", "flag -O"],
    ["git blame -- a --output=x", "such a path"],
    ["git cat-file --filters HEAD:a", "flag --filters"],
    ["git describe --dirty", "flag --dirty"],
    ["git branch -v x", "only to list"],
    ["git tag --format=--list x", "only to list"],
    ["git remote update", "only to list"],
    ["git stash", "git stash"],
    ["git reflog expire", "git reflog"],
    ["git config a.b c --get", "git config"],
  ])("%j is refused with its cause and the accepted forms", async (command, cause) => {
    await expect(locally(command, repo)).rejects.toThrow(cause);
    expect(() => quotedSearch(command, ALL)).toThrow(cause);
    expect(() => quotedSearch(command, ALL)).toThrow(acceptedForms(ALL.programs));
  });

  test("the accepted forms are short, and name only the programs on offer", () => {
    expect(Buffer.byteLength(acceptedForms(ALL.programs))).toBeLessThan(450);
    expect(acceptedForms(["ls"])).not.toMatch(/git|rg|find/);
  });

  test("a child that may not read files has the filters only for pipes", () => {
    const search: Search = { tool: "bash", programs: ["find"] };
    const piped = ["find . | sort -r | head -n 3", "find . | sed -n 1p | tr a b", "find . | grep -v a"];
    const reading = ["cat a", "sed -n 1p a", "grep -r a", "grep -e a b", "grep *", "rg a", "ls", "git log"];
    const started = ["find . -exec cat {} +", "find . | xargs head", "find . | xargs grep a"];
    expect([...piped, ...reading, ...started].filter((command) => isAccepted(command, search))).toEqual(piped);
  });

  test("uniq and sed get their flags first, where BSD looks for them", () => {
    expect(quotedSearch("uniq a -c; sed 'w x' -e 1p", ALL)).toMatch(/'-c' '--' 'a'.*'-e' '1p' '--' 'w x'/);
  });

  test("rg takes the word after each valued flag as its value, as we do", () => {
    for (const flag of FLAGS.rg.split(/\s+/).filter((entry) => entry.endsWith("="))) {
      const { stderr } = spawnSync("rg", [flag.slice(0, -1)], { cwd: repo, encoding: "utf8" });
      expect(stderr, flag).toMatch(/missing value|requires a value|value is required/);
    }
  });
});

describe("the tool", () => {
  test.each(["grep -c Title | cat", "git grep -c Title", "cd . && git grep -c Title"])(
    "named git takes %j",
    async (command) => {
      const search: Search = { tool: "git", programs: ["git"] };
      expect((await locally(command, repo, search)).output).toBe("README.md:1\n");
      expect(inShell("sh", quotedSearch(command, search), repo).output).toBe("README.md:1\n");
    },
  );

  test("says which program is missing, and finds rg in Pi's own folder", async () => {
    const rg = findProgram("rg") ?? "";
    usePath(join(root, "empty"));
    expect(await locally("rg Title", repo)).toEqual({
      output: expect.stringContaining("rg is not installed"),
      status: 127,
    });
    fs.mkdirSync(join(root, "agent/bin"), { recursive: true });
    fs.symlinkSync(rg, join(root, "agent/bin/rg"));
    expect((await locally("rg Title", repo)).output).toBe("README.md:# Title\n");
  });

  test("ends a writer that would never stop once its reader has gone", async () => {
    expect(await locally("cat /dev/zero | tr '\\0' a | head -c 3", repo)).toEqual({ output: "aaa", status: 0 });
  });

  test.each([
    ["an abort", undefined, "Command aborted"],
    ["a timeout", 1, "timed out after 1 seconds"],
  ])("streams, and at %s ends every process and starts no more", async (name, timeout, message) => {
    const fifo = join(root, name);
    execFileSync("mkfifo", [fifo]);
    const command = `echo begun; find '${fifo}' -exec cat {} + | sort; echo later`;
    const abort = new AbortController();
    const seen = Promise.withResolvers<void>();
    const onUpdate = (update: unknown): void => void (JSON.stringify(update).includes("begun") && seen.resolve());
    const running = searchTool(ALL, repo).execute(
      "id",
      { command, timeout },
      abort.signal,
      onUpdate,
      undefined as never,
    );
    const failure = running.catch((error: Error) => error.message);
    // Opening waits for cat, and writing fails once no cat is left.
    const [pipe] = await Promise.all([fs.promises.open(fifo, "w"), seen.promise]);
    onTestFinished(() => pipe.close());
    if (!timeout) abort.abort();
    expect(await failure).toMatch(new RegExp(`^begun\\s+(Command )?${message}$`));
    await vi.waitFor(() => expect(pipe.write("x")).rejects.toThrow("EPIPE"), 30_000);
  });
});
