import { execFileSync } from "node:child_process";
import { lstatSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "@earendil-works/pi-coding-agent";
import * as fc from "fast-check";
import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { editorSchema, SCHEMA_FILE } from "../scripts/write-config-schema.ts";
import { type Config, loadConfig } from "../src/config/load.ts";
import { findProfile, passedOverIn } from "../src/config/profile.ts";
import { saveModel } from "../src/config/save-model.ts";

const cwd = mkdtempSync(join(tmpdir(), "dede-config-"));
const agentDir = join(cwd, "agent");
const globalFile = join(agentDir, "pi-dede.json");
const projectFile = join(cwd, ".pi", "pi-dede.json");
const SECRET = "sk-S3CRET";

beforeEach(() => {
  for (const folder of [agentDir, join(cwd, ".pi")]) {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
  }
});
afterAll(() => rmSync(cwd, { recursive: true }));

function load(global?: string | object, project?: string | object, trusted = true): Promise<Config> {
  const write = (path: string, content: string | object): void =>
    writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  if (global !== undefined) write(globalFile, global);
  if (project !== undefined) write(projectFile, project);
  return loadConfig({ agentDir, cwd, trusted });
}

const scout = (fields: object): object => ({ profiles: { scout: fields } });
const faultOf = (loading: Promise<Config>): Promise<string> =>
  loading.then(
    () => "",
    (error: Error) => error.message,
  );

describe("merging", () => {
  it("gives the defaults without a file", async () => {
    const empty = { env: {}, additionalArgs: [] };
    expect(await load()).toStrictEqual({
      maxConcurrent: 3,
      context: { forkMinTokens: 4000, forkMaxContextRatio: 0.7, forkMaxBilledTokens: 4000 },
      maxCost: {},
      additionalArgs: [],
      roles: [],
      skippedRoles: [],
      roleFolders: [join(cwd, ".pi", "agents"), join(agentDir, "agents")].map((path) => ({ path, state: "absent" })),
      profiles: { scout: empty, reviewer: empty, worker: empty, custom: empty },
      files: [globalFile, projectFile].map((path) => ({ path, state: "absent" })),
    });
  });

  it("lets the project override field by field and variable by variable", async () => {
    const global = scout({ model: "a/b", thinking: "low", env: { A: "1", HTTPS_PROXY: "1" } });
    const project = scout({ thinking: "high", env: { A: "2" } });
    const config = await load(
      {
        ...global,
        maxConcurrent: 1,
        multiplexer: "tmux",
        context: { forkMinTokens: 0 },
        maxCost: { lane: 1, session: 9 },
      },
      { ...project, multiplexer: "zellij", context: { forkMaxContextRatio: 1 }, maxCost: { lane: 2 } },
    );
    expect(config).toMatchObject({
      ...scout({ model: "a/b", thinking: "high", env: { A: "2", HTTPS_PROXY: "1" } }),
      maxConcurrent: 1,
      multiplexer: "zellij",
      context: { forkMinTokens: 0, forkMaxContextRatio: 1 },
      maxCost: { lane: 2, session: 9 },
    });
  });

  it("replaces argument lists whole, a profile's before the top-level one", async () => {
    const { profiles } = await load(
      {
        additionalArgs: ["-ne"],
        profiles: { scout: { additionalArgs: ["-ns"] }, worker: { additionalArgs: ["-ns"] } },
      },
      { additionalArgs: ["-nc"], profiles: { worker: { additionalArgs: [] } } },
    );
    const lists = [profiles.scout, profiles.worker, profiles.custom].map((profile) => profile.additionalArgs);
    expect(lists).toEqual([["--no-skills"], [], ["--no-context-files"]]);
  });

  it("does not parse an untrusted project's file", async () => {
    const { files } = await load({}, "{ broken", false);
    expect(files.map((file) => file.state)).toEqual(["applied", "untrusted"]);
  });

  it("names both files when their variables are too many together", async () => {
    const many = (prefix: string): object =>
      scout({ env: Object.fromEntries(Array.from({ length: 40 }, (_, index) => [prefix + index, "1"])) });
    expect(await faultOf(load(many("A"), many("B")))).toContain(
      `${globalFile} and ${projectFile}: profiles.scout.env: 80 variables`,
    );
  });
});

describe("a profile", () => {
  const READ_ONLY = ["read", "grep", "find", "ls"];

  it.each([
    [["none"], { tools: [], grants: [] }],
    [[], { tools: [], grants: [] }],
    [["Glob", "web_search"], { tools: ["find"], grants: ["web_search"] }],
    [["mcp__docs__*"], { tools: READ_ONLY, grants: ["mcp__docs__*"] }],
  ])("with the tools %j", async (tools, expected) => {
    expect(findProfile(await load(scout({ tools })), "scout")).toMatchObject({ ...expected, mayBeRaised: false });
  });

  it("that no role has is reported, since another project may have that role", async () => {
    expect(passedOverIn(await load({ profiles: { planner: {} } }))).toEqual([expect.stringContaining('"planner"')]);
  });
});

describe("saving a model", () => {
  it("changes one value, whatever comments and commas are around it", async () => {
    const gap = fc.constantFrom("", " ", "\n  ", "\r\n\t", " /* a, b */ ", " // c, d\n", " // e\n  ");
    const entries = fc.shuffledSubarray(['"model": "a/old"', '"thinking": "low"', '"env": {"A": "1", "B": "2"}']);
    const gaps = fc.array(gap, { minLength: 8, maxLength: 8 });
    const comments = (text: string) => text.match(/\/\* a, b \*\/|\/\/ c, d|\/\/ e/g);
    const wanted = fc.constantFrom("b/new", undefined);
    const property = fc.asyncProperty(entries, gaps, fc.boolean(), wanted, async (fields, at, trails, model) => {
      const inner = fields.map((field, index) => at[2 * index] + field + at[2 * index + 1]).join(",");
      const comma = trails && fields.length > 0 ? "," : "";
      const text = `${at[6]}{"profiles": {"Scout": {${inner}${comma}${at[7]}}, "worker": {}}, "maxConcurrent": 2}`;
      const before = await load(text);
      saveModel(globalFile, "scout", model);
      const profiles = { ...before.profiles, scout: { ...before.profiles.scout, model } };
      expect(await load()).toEqual({ ...before, profiles });
      expect(comments(readFileSync(globalFile, "utf8"))).toEqual(comments(text));
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it("keeps the file's layout, its mode and a link to it", () => {
    const text = '{\n\t"profiles": {\n\t\t"scout": {\n\t\t\t"thinking": "low" // enough\n\t\t}\n\t}\n}\n';
    writeFileSync(projectFile, text, { mode: 0o600 });
    symlinkSync(projectFile, globalFile);
    saveModel(globalFile, "scout", "a/b");
    expect(readFileSync(projectFile, "utf8")).toBe(text.replace('"thinking"', '"model": "a/b",\n\t\t\t"thinking"'));
    saveModel(globalFile, "scout", undefined);
    expect(readFileSync(projectFile, "utf8")).toBe(text);
    expect([lstatSync(globalFile).isSymbolicLink(), statSync(projectFile).mode & 0o777]).toEqual([true, 0o600]);
  });

  it.each([undefined, "", "// Nothing yet\n"])("begins a file that holds %j", async (text) => {
    await load(text);
    saveModel(globalFile, "scout", "a/b");
    expect(await load()).toMatchObject(scout({ model: "a/b" }));
    expect(readFileSync(globalFile, "utf8")).toContain(text ?? "");
  });
});

describe("additionalArgs", () => {
  it("comes back in a form that Pi reads, with paths fixed to the file's own base", async () => {
    const remote = ["npm:@a/b", "git:example.test/a", "https://example.test/a", "builtin:mcp"];
    const sources = ["a b.ts", "~/c.ts", ...remote].flatMap((source) => ["-e", source]);
    const { profiles } = await load(
      { additionalArgs: [...sources, "--api-key=k=1", "--provider", "p", "-ne"] },
      scout({ additionalArgs: ["--skill=./skill"] }),
    );
    expect(parseArgs(profiles.worker.additionalArgs)).toMatchObject({
      extensions: [join(agentDir, "a b.ts"), join(homedir(), "c.ts"), ...remote],
      apiKey: "k=1",
      provider: "p",
      noExtensions: true,
    });
    expect(profiles.scout.additionalArgs).toEqual(["--skill", join(cwd, "skill")]);
  });

  it("never lets Pi see another option or a prompt, and never repeats a key", async () => {
    const flags = ["-e", "--skill", "--api-key", "--provider", "-ne", "-ns", "-nc", "--model", "-p", "--"];
    const item = fc.constantFrom(...flags, ...flags.map((flag) => `${flag}=${SECRET}`), SECRET, "@file", "");
    const allowed = /^(extensions|skills|apiKey|provider|noExtensions|noSkills|noContextFiles|resumeFlags)$/;
    const property = fc.asyncProperty(fc.array(item, { maxLength: 4 }), async (additionalArgs) => {
      const loading = load({ additionalArgs });
      const fault = await faultOf(loading);
      if (fault) return void expect(fault).not.toContain(SECRET);
      const parsed = Object.entries(parseArgs((await loading).profiles.scout.additionalArgs));
      expect(Object.fromEntries(parsed.filter(([key]) => !allowed.test(key)))).toEqual({
        messages: [],
        fileArgs: [],
        unknownFlags: new Map(),
        diagnostics: [],
      });
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe("reading a file", () => {
  it.each([
    ['\uFEFF{\r\n\t"maxConcurrent": 2\r\n}\r\n', 2],
    ['{"$schema": "x", "maxConcurrent": 2}', 2],
    ['// Mine\n{ /* two cores */ "maxConcurrent": 2, "additionalArgs": ["-ne",], }', 2],
    ["// Nothing yet", 3],
    ["", 3],
    ["\uFEFF \r\n", 3],
  ])("accepts %j", async (text, maxConcurrent) => {
    expect(await load(text)).toMatchObject({ maxConcurrent });
  });

  it.each<[string, string | object]>([
    [":2:8: not valid JSON", `{\r\n  "a": ${SECRET}\r\n}`],
    [':2:1: duplicate key "context"', '{"context": {},\n"context": {}}'],
    [':1:2: "__proto__" cannot be a key', '{"__proto__": {}}'],
    [': profiles.scout: unknown key "modle" (allowed: model, thinking,', scout({ modle: SECRET })],
    [": maxCost.lane: ", { maxCost: { lane: 0 } }],
    [": profiles.scout.thinking: ", scout({ thinking: SECRET })],
    [": profiles.scout.timeoutSeconds: ", scout({ timeoutSeconds: 29 })],
    [": profiles.scout.env: Path is protected", scout({ env: { Path: SECRET } })],
    [': profiles.scout.env: "KEY=…" is not', scout({ env: { [`KEY=${SECRET}`]: "" } })],
    [": profiles.scout.env.PORT: ", scout({ env: { PORT: 80 } })],
    [": maxConcurrent: ", { maxConcurrent: 9 }],
    [": context.forkMaxContextRatio: ", { context: { forkMaxContextRatio: 0 } }],
    [": additionalArgs[1]: --model is not supported", { additionalArgs: ["-ne", "--model", "x"] }],
    [": additionalArgs[0]: -e needs a value", { additionalArgs: ["-e", "--api-key", SECRET] }],
    [": additionalArgs[0]: expected one option", { additionalArgs: [`--api-key ${SECRET}`] }],
    [": top level: ", "[]"],
    [": it is 262145 bytes; the limit is 262144", " ".repeat(256 * 1024 + 1)],
    [": it is not UTF-8 text", Buffer.from("\uFEFF{}", "utf16le")],
  ])("refuses with FILE%s", async (place, content) => {
    const fault = await faultOf(load(undefined, content));
    expect(fault).toContain(projectFile + place);
    expect(fault).not.toContain(SECRET);
  });

  it("refuses a named pipe and a broken link", async () => {
    execFileSync("mkfifo", [projectFile]);
    expect(await faultOf(load())).toBe(`${projectFile}: it is not a regular file`);
    symlinkSync("missing", globalFile);
    expect(await faultOf(load())).toContain(`${globalFile}: ENOENT`);
  });
});

it("ships an editor schema that is current (else run scripts/write-config-schema.ts)", () => {
  expect(JSON.parse(readFileSync(SCHEMA_FILE, "utf8"))).toEqual(editorSchema());
});
