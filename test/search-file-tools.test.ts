import * as fs from "node:fs";
import { join } from "node:path";
import { createFindTool, createGrepTool, createLsTool } from "@earendil-works/pi-coding-agent";
import { beforeAll, describe, expect, test } from "vitest";
import { searchLineFor } from "../src/child/search/file-tools.ts";
import { findProgram } from "../src/processes/programs.ts";
import { git, inShell, scratchHome, write } from "./support/search.ts";

const root = scratchHome();
const project = join(root, "project");
const withoutRg = join(root, "bin");
const PI_TOOLS = { grep: createGrepTool, find: createFindTool, ls: createLsTool };
const ODD = "-it's $(echo > x) `y`";
const sorted = (text: string): string[] => text.trim().split("\n").sort();

beforeAll(() => {
  const files = {
    ".hidden": "needle\n",
    "Notes.md": "one\nNeedle 12\nthree\na.b(\n",
    "src/a.ts": "needle\n",
    "src/deep/b.tsx": "needle\n",
    "many/lines.txt": "hay\n".repeat(150),
    [`${ODD}/c.md`]: `${ODD}\n`,
  };
  for (const [name, text] of Object.entries(files)) write(join(project, name), text);
  for (const folder of [join(project, "empty"), withoutRg]) fs.mkdirSync(folder);
  for (const name of ["awk", "dirname", "find", "grep", "ls", "sed", "sort", "tr", "xargs"]) {
    fs.symlinkSync(findProgram(name) ?? "", join(withoutRg, name));
  }
});

describe.each([
  ["bash", "with rg", {}],
  ["sh", "with rg", {}],
  ["bash", "without rg", { PATH: withoutRg }],
  ["sh", "without rg", { PATH: withoutRg }],
])("through %s %s", (shell, _, env) => {
  const run = (...call: Parameters<typeof searchLineFor>) =>
    inShell(findProgram(shell) ?? "", searchLineFor(...call), project, env);

  test.each([
    ["grep", { pattern: "needle" }],
    ["grep", { pattern: "needle \\d+|three", ignoreCase: true }],
    ["grep", { pattern: "a.b(", literal: true }],
    ["grep", { pattern: "needle", path: "src", glob: "*.{ts,tsx}" }],
    ["grep", { pattern: "needle", glob: "./src/*.ts*" }],
    ["grep", { pattern: "needle", glob: "!*.ts" }],
    ["grep", { pattern: "needle", glob: "*.none" }],
    ["grep", { pattern: "needle", path: "~/project/src/a.ts" }],
    ["grep", { pattern: ODD, path: ODD, literal: true }],
    ["grep", { pattern: "absent" }],
    ["find", { pattern: "*.ts" }],
    ["find", { pattern: "src/**/*.{ts,tsx}" }],
    ["find", { pattern: "**/d[e]ep" }],
    ["find", { pattern: "notes.??" }],
    ["find", { pattern: "*", path: "src" }],
    ["find", { pattern: "absent" }],
    ["ls", {}],
    ["ls", { path: ODD }],
    ["ls", { path: "empty" }],
    ["ls", { limit: 2, path: "src" }],
    ["ls", { limit: 1, path: "src" }],
  ] as const)("%s %j gives what Pi's tool gives", async (tool, input) => {
    const { content } = await PI_TOOLS[tool](project).execute("id", input as never);
    const { output, status } = run(tool, input);
    expect(sorted(output)).toEqual(sorted((content[0] as { text: string }).text));
    expect(status).toBe(0);
  });

  test("grep stops at 100 matches, and does not count context", () => {
    expect(run("grep", { pattern: "hay" }).output).toMatch(/:100: hay\n\n\[100 matches limit reached.*\]\n$/);
    const { output } = run("grep", { pattern: "Needle", context: 1, limit: 1 });
    expect(output).toBe("Notes.md-1-one\nNotes.md:2:Needle 12\nNotes.md-3-three\n");
  });

  test("a wrong path or pattern is a failure", () => {
    expect(run("find", { pattern: "*", path: "nowhere" })).toEqual({ output: "Path not found: nowhere\n", status: 1 });
    expect(run("ls", { path: "Notes.md" }).status).not.toBe(0);
    expect(run("grep", { pattern: "(" }).status).toBe(2);
  });
});

test("with rg, what git ignores is left out", () => {
  const repo = join(root, "repo");
  for (const name of [".gitignore", "a.log", "a.txt"]) write(join(repo, name), "*.log\n");
  git(repo, "init");
  expect(inShell("sh", searchLineFor("find", { pattern: "a.*" }), repo).output).toBe("a.txt\n");
  expect(inShell("sh", searchLineFor("grep", { pattern: "log" }), repo).output).not.toContain("a.log");
});
