import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { matchGrants } from "../src/config/grants.ts";
import { parseRole, type RoleFile } from "../src/config/role-file.ts";
import { listRoles } from "../src/config/role-list.ts";
import { readRoles } from "../src/config/roles.ts";
import { readTextFile } from "../src/config/text-file.ts";
import { isWritingTool, TOOL_NAMES } from "../src/contract/profiles.ts";
import { nearest } from "../src/text/nearest.ts";

const FIXTURES = join(import.meta.dirname, "fixtures/roles");
const READ_ONLY = ["read", "grep", "find", "ls"];
const holds = (property, numRuns = 300) => fc.assert(property, { seed: 20270104, numRuns });
const file = (keys = "", body = "Body") => `---\ndescription: A role\n${keys}\n---\n${body}`;
const role = (keys: string, body?: string) => parseRole(file(keys, body), "/roles/some.md") as RoleFile;

function folderOf(files: Record<string, string | Buffer>): string {
  const root = mkdtempSync(join(tmpdir(), "dede-roles-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

describe("a person's text file", () => {
  test("loses its byte-order mark", () => {
    expect(readTextFile(join(folderOf({ a: "\uFEFFcafé" }), "a"), 8)).toBe("café");
  });

  test.each([
    ["latin", /not UTF-8.*save it as UTF-8/],
    ["wide", /not UTF-8/],
    ["unmarked", /not UTF-8/],
    ["large", /the limit is 20/],
    ["pipe", /not a regular file/],
    ["missing", /no such file/],
  ])("is refused with the cause and without the path: %s", (name, cause) => {
    const root = folderOf({
      latin: Buffer.from("café", "latin1"),
      wide: Buffer.from("\uFEFFab", "utf16le"),
      unmarked: Buffer.from("ab", "utf16le"),
      large: "x".repeat(21),
    });
    execFileSync("mkfifo", [join(root, "pipe")]);
    expect(() => readTextFile(join(root, name), 20)).toThrow(cause);
    expect(() => readTextFile(join(root, name), 20)).not.toThrow(root);
  });
});

describe("a role file", () => {
  test.each([
    ["pi-example", { name: "mapper", tools: READ_ONLY, readsDiff: true, text: "List the entry points first." }],
    [
      "pi-subagents",
      {
        tools: ["read", "edit", "write"],
        grants: ["mcp__team_docs__get_page", "mcp__tracker__*"],
        denied: ["mcp__tracker__close"],
        model: "openai/gpt-5:high",
        contextMode: "fork",
        timeoutSeconds: 600,
      },
    ],
    [
      "tintinweb",
      {
        name: "auditor",
        tools: ["read", "grep", "find"],
        grants: ["lookup"],
        passedOver: ["ext:notes"],
        thinking: "off",
        contextMode: "isolated",
        worktree: true,
      },
    ],
    ["oh-my-pi", { tools: ["read", "bash", "edit"], grants: ["ast_grep"], model: "@smol", thinking: "minimal" }],
    [
      "claude-code",
      {
        name: "Docs-Writer",
        description: expect.stringMatching(/^Use when.*<\/example>$/),
        tools: ["read", "find", "edit"],
        grants: ["WebSearch", "mcp__wiki__*"],
        denied: ["mcp__wiki__delete_page"],
        passedOver: ["Bash(git log:*, git show:*)"],
        thinking: "high",
      },
    ],
    [
      "opencode-1",
      {
        tools: ["read", "grep", "find"],
        readsDiff: true,
        grants: ["webfetch"],
        denied: ["tracker_*"],
        model: "anthropic/claude-sonnet-4-5",
      },
    ],
    ["opencode-2", { name: "planner", tools: ["read", "find"], readsDiff: false, statesLimits: true }],
  ])("written for %s loads as it is", (tool, expected) => {
    expect(readRoles([join(FIXTURES, tool)])).toMatchObject({ roles: [expected], skipped: [] });
  });

  test("with only a description reads, and leaves the rest open", () => {
    expect(role("model: inherit\nthinking: deep\ntimeoutMs: 0\nreadonly: false")).toEqual({
      ...{ name: "some", description: "A role", text: "Body", path: "/roles/some.md", tools: READ_ONLY },
      ...{ readsDiff: false, grants: [], denied: [], statesLimits: false, forbidsWriting: false, passedOver: [] },
    });
  });

  test.each([
    ["tools:", { tools: [], statesLimits: true }],
    ["tools: []", { tools: [] }],
    ["tools: none", { tools: [], grants: [] }],
    ["tools: all", { tools: READ_ONLY, grants: [] }],
    ["tools:\n  - *", { tools: READ_ONLY }],
    ["tools: Read Write", { tools: ["read", "write"] }],
    ["tools: Read, Bash\ndisallowedTools: LS", { tools: ["read", "grep", "find"], readsDiff: true }],
    ["allowed-tools: Read", { tools: ["read"] }],
    ["tools: All tools except Edit, Write", { tools: READ_ONLY }],
    ['tools: {"*": false, read: true}', { tools: ["read"], denied: [] }],
    ["tools: {patch: true, shell: true}", { tools: [...READ_ONLY, "bash", "edit"] }],
    ["tools: edit, bash\ndisallowedTools: Bash(rm:*)", { tools: ["edit"], readsDiff: false }],
    [
      "tools: edit, bash\npermissionMode: plan",
      { tools: ["grep", "find", "ls"], readsDiff: true, forbidsWriting: true },
    ],
    ["tools: read, bash\npermission: {bash: deny, webfetch: ask}", { readsDiff: false, denied: ["webfetch"] }],
    ["permission: deny", { tools: [] }],
    ["model: @smol, @slow", { model: "@smol" }],
    ["timeoutMs: 5", { timeoutSeconds: 30 }],
    ["timeoutSeconds: 1e9", { timeoutSeconds: 1800 }],
    ["isolation: off", { worktree: false }],
    ["worktree: true", { worktree: true }],
    ['name: "../a\\nb \\e"', { name: "a-b" }],
    [`name: ${"審".repeat(30)}`, { name: "審".repeat(21) }],
  ])("reads %j", (keys, expected) => expect(role(keys)).toMatchObject(expected));

  test("says that a long body was cut", () => {
    expect(role("", "é".repeat(20_000))).toMatchObject({
      text: "é".repeat(16_384),
      passedOver: [expect.stringMatching(/32 KiB/)],
    });
  });

  test.each<[string, (text: string) => string]>([
    ["a byte-order mark and CRLF", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
    ["CR alone", (text) => text.replaceAll("\n", "\r")],
    ["leading blank lines", (text) => `\n \n${text}`],
    ["trailing spaces", (text) => text.replaceAll("\n", "  \n")],
    ["tabs for indenting", (text) => text.replace(/^ +/gm, "\t")],
    ["no-break spaces", (text) => text.replace(/^ +|(?<=^\w+:) /gm, "\u00a0")],
  ])("reads the same with %s", (_, change) => {
    for (const { path, ...expected } of readRoles([FIXTURES]).roles)
      expect(parseRole(change(readFileSync(path, "utf8")), path)).toEqual({ ...expected, path });
  });

  test("that limits itself in any spelling never writes", async () => {
    const writing = fc.constantFrom("edit", "Write", "MultiEdit", "patch", "apply_patch", "Edit(*.env)", "wri*", "*");
    const denial = fc
      .tuple(fc.constantFrom("disallowedTools", "disallowed_tools", "disallowed-tools", "excludeTools"), writing)
      .chain(([key, name]) =>
        fc.constantFrom(
          `${key}: ls, ${name}`,
          `${key}: ["${name}"]`,
          `${key}:\n  - ${name}`,
          `${key}: {"${name}": true}`,
        ),
      );
    const limit = fc.oneof(
      denial,
      fc.constantFrom(
        "readonly: true",
        "readOnly: yes",
        'read_only: "true"',
        "Read-Only: TRUE",
        "readonly:true",
        "  readonly: true",
      ),
      fc.constantFrom(
        "permissionMode: plan",
        "permission_mode: Plan",
        "sandbox_mode: read-only",
        "acceptanceRole: read-only",
      ),
      fc.constantFrom(
        "permission:\n  edit: deny",
        "permission: {bash: {'*': ask}}",
        "permissions:\n  - {action: edit, effect: deny}",
      ),
    );
    const tools = fc.constantFrom(
      "tools: Bash, Edit, Write",
      "tools: [patch, shell]",
      "tools:\n  write: true",
      "tools: *, edit",
    );
    const ownLimit = fc.constantFrom(
      "{edit: true, write: false}",
      "{write: true, patch: deny}",
      "edit, -write",
      "write, !edit",
      "bash",
    );
    const description = fc.constantFrom(
      "description: Plain",
      "description: Use: when\nuser: asks",
      "description: >\n  Folded\ncolor: red",
    );
    const limited = fc.oneof(
      fc.tuple(tools, limit),
      ownLimit.map((list) => [`tools: ${list}`]),
    );
    const keys = fc
      .tuple(limited, description)
      .chain(([lines, about]) => fc.shuffledSubarray([...lines, about], { minLength: lines.length + 1 }));
    const root = folderOf({});
    let loaded = 0;
    await holds(
      fc.property(keys, (lines) => {
        const folder = mkdtempSync(join(root, "one-"));
        writeFileSync(join(folder, "a.md"), `---\n${lines.join("\n")}\n---`);
        const { roles } = readRoles([folder]);
        loaded += roles.length;
        return roles.every(({ tools, statesLimits }) => statesLimits && !tools.some(isWritingTool));
      }),
      400,
    );
    expect(loaded).toBeGreaterThan(350);
  });
});

describe("role folders", () => {
  const names = (folders: string[]) => readRoles(folders).roles.map(({ name }) => name);

  test("a bad file costs only itself, and says why", () => {
    const root = folderOf({
      "a.md": "No front matter",
      "b.md": "---\ndescription: open",
      "c.md": "---\nname: c\n---",
      "d.md": `\n\n${file("tools: [read")}`,
      "e.md": file("tools: read\nTools: write"),
      "good.MD": file(),
      "README.md": "# Our roles",
      "._good.md": "\0",
      "notes.txt": "",
    });
    symlinkSync("nowhere", join(root, "f.md"));
    const causes = [
      /no front matter/,
      /not closed/,
      /no description/,
      /not valid YAML.*line 5/,
      /twice/,
      /no such file/,
    ];
    expect(readRoles([root, join(root, "missing")])).toMatchObject({
      roles: [{ name: "good" }],
      skipped: [{ isFault: false }, ...causes.map((cause) => ({ why: expect.stringMatching(cause), isFault: true }))],
    });
  });

  test("the earlier folder wins in any case, and can disable a name", () => {
    const root = folderOf({
      "near/deep/a.md": file("name: Same"),
      "near/off.md": "---\nenabled: false\n---",
      "near/kept-old.md": file("name: kept\ndisable: true"),
      "near/kept.md": file(),
      "far/same.md": file(),
      "far/off.md": file(),
    });
    const { roles, skipped } = readRoles([join(root, "near"), join(root, "far")]);
    expect(roles.map(({ name }) => name)).toEqual(["kept", "Same"]);
    expect(skipped.map(({ isFault }) => isFault)).toEqual([false, false, false, false]);
  });

  test("links are followed, but not round a loop", () => {
    const root = folderOf({ "roles/a.md": file(), "elsewhere/b.md": file() });
    symlinkSync(".", join(root, "roles/again"));
    symlinkSync("../elsewhere", join(root, "roles/more"));
    expect(readRoles([join(root, "roles")])).toMatchObject({ roles: [{ name: "a" }, { name: "b" }], skipped: [] });
  });

  test("a huge folder is read only in part, and says so once", () => {
    const many = Array.from({ length: 5001 }, (_, at) => [`sub/${at}`, ""]);
    const root = folderOf({ ...Object.fromEntries(many), "sub/0x/b": "", "a.md": file() });
    expect(readRoles([root])).toMatchObject({
      roles: [{ name: "a" }],
      skipped: [{ why: expect.stringMatching(/5000/) }],
    });
  });

  test("a file is parsed again only when it changes", () => {
    const root = folderOf({ "a.md": file("name: one") });
    expect(readRoles([root]).roles[0]).toBe(readRoles([root]).roles[0]);
    writeFileSync(join(root, "a.md"), file("name: three"));
    expect(names([root])).toEqual(["three"]);
    rmSync(join(root, "a.md"));
    expect(names([root])).toEqual([]);
  });
});

describe("grants", () => {
  const barred = [...TOOL_NAMES, "powershell", "codemode", "tool_search", "dede_delegate"];
  const available = [
    ...barred,
    "web_search",
    "fetch_content",
    "mcp__my_db__get",
    "mcp__my_db__drop",
    "mcp__my_db2__get",
  ];

  test.each([
    [["WebSearch", "WebFetch", "Task"], [], ["web_search", "fetch_content"], ["Task"]],
    [["mcp:my-db"], ["MCP__my-db__drop"], ["mcp__my_db__get"], []],
    [["mcp__*"], ["*_drop", "mcp__my_db2"], ["mcp__my_db__get"], []],
    [["fetch_*", "web_search"], ["WebFetch"], ["web_search"], []],
    [["*", "*_search", "m*get", "dede_*", "Bash"], [], [], ["*", "*_search", "m*get", "dede_*", "Bash"]],
    [["web_search"], ["*"], [], []],
  ])("%j less %j", (grants, denied, tools, unmatched) => {
    expect(matchGrants(grants, denied, available)).toEqual({ tools, unmatched });
  });

  test("a long MCP name is shortened as Pi shortens it", () => {
    const tool = "get-a-page-".repeat(6);
    const name = "mcp__my_db__get_a_page_get_a_page_get_a_page_get_a_page_f2152046";
    expect(matchGrants([`mcp:my-db/${tool}`], [], [name]).tools).toEqual([name]);
  });

  test("never reach a barred or a denied tool", async () => {
    const prefix = fc.tuple(fc.constantFrom(...available), fc.nat(12)).map(([name, size]) => `${name.slice(0, size)}*`);
    const names = fc.array(fc.oneof(prefix, fc.constantFrom(...available), fc.string()));
    await holds(
      fc.property(names, names, (grants, denied) => {
        const forbidden = [...barred, ...matchGrants(denied, [], available).tools];
        return matchGrants(grants, denied, available).tools.every((tool) => !forbidden.includes(tool));
      }),
    );
  });
});

describe("the list of roles", () => {
  const many = (count: number) =>
    Array.from({ length: count }, (_, at) => ({ name: `role-${at}`, description: "word ".repeat(50), writes: false }));

  test("is sorted, marks writers, and gives first sentences", () => {
    const fixer = { name: "Fixer", description: "Fixes bugs, e.g. crashes. Use it often.", writes: true };
    const list = listRoles([fixer, { name: "auditor", description: "Audits", writes: false }]);
    expect(list).toBe("auditor: Audits\nFixer (writes): Fixes bugs, e.g. crashes");
    expect(listRoles([])).toBe("");
  });

  test("falls back to names, then to a count", () => {
    expect(listRoles(many(40))).toMatch(/^role-0, role-1, .*role-9$/);
    expect(listRoles(many(500))).toMatch(/^role-0, .*, and \d+ more$/);
  });

  test("always fits, in any order", async () => {
    const one = fc.record({
      name: fc.stringMatching(/^[a-z審]{1,20}$/),
      description: fc.string({ unit: "binary" }),
      writes: fc.boolean(),
    });
    await holds(
      fc.property(fc.uniqueArray(one, { selector: ({ name }) => name, maxLength: 120, size: "max" }), (roles) => {
        expect(Buffer.byteLength(JSON.stringify(listRoles(roles)))).toBeLessThanOrEqual(1000);
        expect(listRoles(roles.toReversed())).toBe(listRoles(roles));
      }),
      60,
    );
  });

  test("a mistyped name finds its nearest", () => {
    expect(nearest("Reveiwer", ["worker", "code-reviewer", "scout", "reviewer"], 2)).toEqual([
      "reviewer",
      "code-reviewer",
    ]);
  });
});
