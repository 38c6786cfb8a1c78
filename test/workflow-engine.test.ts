import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { WHOLE_SUMMARY } from "../src/contract/limits.ts";
import type { LaneResult } from "../src/contract/result.ts";
import { sumUsage } from "../src/contract/usage.ts";
import { diffParts } from "../src/workflow/diff-parts.js";
import { parseScript } from "../src/workflow/parse.ts";
import { SCRIPT_LIMITS } from "../src/workflow/protocol.ts";
import {
  type AgentRequest,
  type RunAgent,
  runWorkflow,
  type WorkflowJob,
  type WorkflowState,
} from "../src/workflow/run.ts";
import { catalogue, findWorkflow, listWorkflows, type Places, saveWorkflow } from "../src/workflow/saved.ts";
import { runScript } from "../src/workflow/script.ts";
import { summariseWorkflow } from "../src/workflow/summary.ts";
import { WorkflowRun } from "../src/workflow/workflow-run.ts";

type Answer = string | Partial<LaneResult>;
type Respond = (request: AgentRequest, hooks: Parameters<RunAgent>[1]) => Answer | Promise<Answer>;

const META = 'export const meta = { name: "demo", description: "A demo" };\n';
const usage = { ...sumUsage([]), output: 100, cost: { ...sumUsage([]).cost, total: 0.25 } };

const lane = (fields: Partial<LaneResult>): LaneResult => ({
  ...{ id: "a", goal: "", profile: "custom", runtime: "process", model: "p/m", thinking: "low", tools: [] },
  ...{ contextMode: "isolated", notes: [], sessionId: "s1", status: "succeeded", finalText: "", durationMs: 1 },
  ...{ toolCalls: 0, filesTouched: [], declinedDialogs: [], activity: [], usage, usageByModel: { "p/m": usage } },
  ...fields,
});

const added = (path: string, line = "x", count = 1) => ({
  ...{ path, kind: "added" as const, added: count, removed: 0 },
  diff: `diff --git a/${path} b/${path}\n--- /dev/null\n+++ b/${path}\n@@ -0,0 +1,${count} @@\n${`+${line}\n`.repeat(count)}`,
});

const untilAborted: Respond = (_, { signal }) =>
  new Promise((resolve) => signal.addEventListener("abort", () => resolve({ status: "cancelled" })));

interface Setting {
  respond?: Respond;
  args?: unknown;
  budget?: number;
  saved?: Record<string, string>;
  changes?: WorkflowJob["changes"];
  stopWhen?(state: WorkflowState): boolean;
}

/** A body without its own `meta` starts at line 2. */
async function run(body: string, { respond = ({ prompt }) => `re: ${prompt}`, ...setting }: Setting = {}) {
  const requests: AgentRequest[] = [];
  const seen: WorkflowState[] = [];
  const stop = new AbortController();
  const runAgent: RunAgent = async (request, hooks) => {
    const continuationHandle = request.continueFrom ?? `dede_${requests.length}`;
    requests.push(request);
    const answer = await respond(request, hooks);
    return lane(typeof answer === "string" ? { finalText: answer, continuationHandle } : answer);
  };
  const load = async (name: string) => setting.saved?.[name] ?? Promise.reject(new Error(`no ${name}`));
  const source = body.includes("const meta") ? body : META + body;
  const job = { args: undefined, changes: async () => ({ files: [], leftOut: [] }), ...setting, source, load };
  const state = await runWorkflow(job, runAgent, stop.signal, (read) => {
    const progress = read();
    seen.push(progress);
    if (setting.stopWhen?.(progress)) stop.abort();
  });
  return { state, requests, seen, json: () => JSON.parse(state.whole?.value || JSON.stringify(state.error)) };
}

function scratchPlaces(): Places {
  const root = mkdtempSync(join(tmpdir(), "dede-workflow-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  return { agentDir: join(root, "agent"), cwd: root, trusted: false };
}

describe("a script", () => {
  it("runs agents by phase, with args as JSON text, and adds up their usage", async () => {
    const { state, json, requests, seen } = await run(
      `phase("Look"); log("n", 1);
       return parallel(args.map((name) => () => agent(name, { label: name, profile: "scout", model: null })));`,
      {
        args: '["a","b"]',
        respond({ prompt }, { onProgress }) {
          onProgress(lane({ status: "running", doing: "reading" }));
          return prompt === "a" ? "A" : { status: "timed_out", errorMessage: "late" };
        },
      },
    );
    expect(json()).toEqual(["A", null]);
    expect(requests[0]).toEqual({ prompt: "a", label: "a", profile: "scout" });
    expect(state).toMatchObject({ name: "demo", status: "succeeded", failed: 1, phases: ["Look"], log: ["n 1"] });
    expect(state.usageByModel["p/m"]?.output).toBe(200);
    expect(seen.flatMap(({ agents }) => agents)).toContainEqual(
      expect.objectContaining({ phase: "Look", status: "running", doing: "reading" }),
    );
  });

  it("has no barrier between the stages of a pipeline", async () => {
    const second = Promise.withResolvers<string>();
    const { json } = await run(
      `return pipeline(["slow", "fast"], (item) => agent(item), (last, item, i) => agent([last, item, i].join()))`,
      {
        respond({ prompt }) {
          if (prompt === "fast,fast,1") second.resolve("late");
          return prompt === "slow" ? second.promise : prompt;
        },
      },
    );
    expect(json()).toEqual(["late,slow,0", "fast,fast,1"]);
  });

  it("retries a schema by continuing the same child, three tries in all", async () => {
    const answers = ["prose", '{"n":"x"}', 'Here:\n```json\n{"n":1}\n```', "a", "b", "c"];
    const { json, requests, state } = await run(
      `const options = { profile: "scout", schema: { type: "object", properties: { n: { type: "number" } } } };
       return [await agent("one", options), await agent("two", options)];`,
      { respond: () => answers.shift() ?? "" },
    );
    expect(json()).toEqual([{ n: 1 }, null]);
    expect(requests).toHaveLength(6);
    expect(requests[2]).toEqual({
      label: "agent-1",
      continueFrom: "dede_0",
      wantsJson: true,
      prompt: expect.stringMatching(/n must be/),
    });
    expect(state).toMatchObject({ failed: 1, agents: [{ usage: { output: 300 } }, { status: "failed" }] });
  });

  it("starts no queued or later agent once the budget is spent", async () => {
    const queued = Promise.withResolvers<void>();
    const { json, requests } = await run(
      `const first = await parallel([() => agent("a"), () => agent("b")]);
       return [...first, await agent("c"), budget.total, budget.spent(), budget.remaining()];`,
      {
        budget: 50,
        async respond({ prompt }, { veto }) {
          if (prompt === "a") return queued.promise.then(() => "A");
          queued.resolve();
          await new Promise(setImmediate);
          return veto() ? { status: "cancelled", usage: sumUsage([]) } : "B";
        },
      },
    );
    expect(json()).toEqual(["A", null, null, 50, 100, 0]);
    expect(requests).toHaveLength(2);
  });

  it("calls a saved workflow, one level deep", async () => {
    const saved = { twice: `${META}return args * 2`, deep: `${META}\nawait workflow("twice")` };
    const { state } = await run(`log(await workflow("twice", 21)); await workflow("deep")`, { saved });
    expect(state).toMatchObject({
      log: ["42"],
      error: { line: 3, script: "demo", message: expect.stringContaining("one level") },
    });
  });

  it.each([
    ["\nlet = = 1", 3, /SyntaxError/],
    ["if (true) {\n", 2, /left open/],
    ["await agent('a');\nnull.x", 3, /TypeError/],
    ["\nawait agent('a', { tools: [] })", 3, /tools is not an option/],
    ["\nagent('a', { label: 1 }); await agent('b')", 3, /label must be string/],
    ["await parallel([\n() => agent('a', { profile: 'x' })])", 3, /unknown profile/],
    ["await agent('a', { continueFrom: 'nobody' })", 2, /neither the label/],
    ["await agent('a', { schema: { title: 'string' } })", 2, /must be a JSON Schema/],
    ["await changes('main')", 2, /Options: base, of, files/],
    ["agent('a', { label: 'a' }); facts('a')", 2, /no agent with the label "a" has finished/],
    ["await agent()", 2, /prompt must be text/],
    ["await pipeline(null, String)", 2, /Call it as pipeline/],
    ["\nawait workflow('missing')", 3, /no missing/],
    ["for (;;) agent('a')", 2, /64 times/],
    ["await agent('a'.repeat(1e7))", 2, /characters/],
    ["Date.now()", 2, /no clock/],
    ["new Date(0); new Date()", 2, /new Date\(\) is not/],
    ["Math.random()", 2, /randomness/],
    ["import fs from 'node:fs'", 2, /import/],
    ["process.exit()", 2, /process is not defined/],
    ["await import('node:fs')", 2, /cannot import/],
    ["\nexport const meta = { name: String(1) }", 2, /plain literals/],
    ["await agent('a'); await new Promise(() => {})", undefined, /never settle/],
    ["throw 'plain'", undefined, /plain/],
    ["return [agent('a')]", undefined, /await it/],
    ["return 'x'.repeat(2e7)", undefined, /the limit is/],
  ])("fails with the cause and the line: %j", async (body, line, message) => {
    const respond: Respond = ({ profile }) => (profile ? Promise.reject(new Error("unknown profile")) : "fine");
    const { state } = await run(body, { respond });
    expect([state.status, state.error?.message, state.error?.line]).toEqual([
      "failed",
      expect.stringMatching(message),
      line,
    ]);
  });

  it.each([
    "const all = []; for (;;) all.push(new Array(1e5).fill(0))",
    "const all = []; for (;;) all.push(1)",
    "'x'.repeat(2e8).split('')",
    "const all = []; for (let i = 0; i < 200; i++) all.push(new Uint8Array(1e7).fill(1))",
  ])("runs out of its own memory, not the master's: %s", async (body) => {
    expect((await run(body)).state.error?.message).toMatch(/out of memory/);
  });

  it("cannot flood the log", async () => {
    const { state } = await run(`for (let i = 0; i < 1e5; i++) { log("x".repeat(9999)); phase("p" + i); }`);
    expect(state.log.at(-1)).toMatch(/dropped/);
    expect(JSON.stringify(state).length).toBeLessThan(20_000);
  });

  it.each(["for (;;);", "for (;;) await 0;"])("is stopped with its agents while it spins: %s", async (spin) => {
    const { state } = await run(`await agent("done"); agent("hang"); log("spinning"); ${spin}`, {
      respond: (request, hooks) => (request.prompt === "done" ? "kept" : untilAborted(request, hooks)),
      stopWhen: ({ log }) => log.length > 0,
    });
    expect(state).toMatchObject({ status: "cancelled", agents: [{ status: "succeeded" }, { status: "cancelled" }] });
    expect(summariseWorkflow(state, String)).toContain("> kept");
  });

  it("is ended when it computes for too long, though not while it waits", async () => {
    const limits = { ...SCRIPT_LIMITS, busySeconds: 7 };
    const program = parseScript(`${META}await agent("a"); log("answered"); for (;;);`);
    const [asked, answer, spinning] = [1, 2, 3].map(() => Promise.withResolvers<object>());
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const host = {
      spent: () => 0,
      note: spinning.resolve,
      answer: (question) => asked.resolve(question) ?? answer.promise,
    };
    const ending = runScript({ program, args: undefined, budget: null, limits }, host, new AbortController().signal);
    await asked.promise;
    vi.advanceTimersByTime(60_000);
    answer.resolve({ value: "a" });
    await spinning.promise;
    vi.advanceTimersByTime(7000);
    expect(await ending).toMatchObject({ error: { message: expect.stringContaining("computed for 7 s") } });
  });

  it("says what it waits for, and keeps args that only look like a number", async () => {
    const { seen, state } = await run(`await changes(); await agent("a", { label: "writer" }); return args`, {
      args: "12e3456",
      changes: async ({ onWait }) => onWait("waiting for git"),
      respond(_, { onProgress }) {
        onProgress(lane({ status: "queued", doing: "waiting for the writer lease" }));
        return "Done";
      },
    });
    expect([...new Set(seen.flatMap(({ waiting }) => waiting ?? [])), state.value]).toEqual([
      "waiting for git",
      "writer: waiting for the writer lease",
      "12e3456",
    ]);
  });

  it("shows its report in place of its value, also through a script that passes the value on", async () => {
    const saved = { inner: `${META}report("**Fine**"); return { fine: true }` };
    const { state, json } = await run(`return workflow("inner")`, { saved });
    expect([json(), state.report]).toEqual([{ fine: true }, "**Fine**"]);
    expect(summariseWorkflow(state, () => "/value.md")).toMatch(
      /Report:\n> \*\*Fine\*\*\nThe returned value is in \/value\.md$/,
    );
    expect((await run(`return (await workflow("inner")).fine`, { saved })).state.report).toBeUndefined();
  });

  it("stays finished when a call that it never awaited reports late", async () => {
    const asked = Promise.withResolvers<(what: string) => void>();
    const changes = async ({ onWait }) => asked.resolve(onWait);
    const job = { source: `${META}changes(); return 1`, args: "", load: async () => "", changes };
    const flow = new WorkflowRun("flow_a", job, () => Promise.reject(), [], scratchPlaces().agentDir);
    await flow.done;
    (await asked.promise)("waiting for git");
    expect(flow.row().state).toBe("succeeded");
  });

  it("can be stopped before it starts", async () => {
    const { state, requests } = await run(`await agent("a")`, { stopWhen: () => true });
    expect([state.status, requests]).toEqual(["cancelled", []]);
  });

  it("cancels the agents that it leaves running", async () => {
    const { state } = await run(`agent("a"); return "early"`, { respond: untilAborted });
    expect(state).toMatchObject({ status: "succeeded", value: "early", agents: [{ status: "cancelled" }] });
  });
});

describe("diffParts", () => {
  it("numbers each line as it is in the file now, and drops git's names", () => {
    const diff = "diff --git a/pkg/a b/pkg/a\n--- a/pkg/a\n+++ b/pkg/a\n@@ -7,3 +9,3 @@ f()\n a\n--- b\n+++ c\n\n";
    expect(diffParts([{ ...added("a"), kind: "modified", diff }], 0)[0]?.text).toBe(
      "=== a (modified)\n@@ -7,3 +9,3 @@ f()\n   9  a\n     --- b\n  10 +++ c\n  11 \n",
    );
  });

  it("keeps a file with its tests and its header, and a folder together", () => {
    const paths = [
      "a/pay.c",
      "b/map.py",
      "test/pay.test.js",
      "a/zoo.js",
      "tests/test_map.py",
      "a/pay.h",
      "b/map.pyi",
      "a/zoo_test.js",
      "a/zoo.d.ts",
    ];
    const parts = diffParts(
      paths.map((path) => added(path, "x".repeat(1200))),
      4000,
    );
    expect(parts.map((part) => part.paths)).toEqual([
      ["a/pay.c", "a/pay.h", "test/pay.test.js"],
      ["a/zoo.js", "a/zoo.d.ts", "a/zoo_test.js"],
      ["b/map.py", "b/map.pyi", "tests/test_map.py"],
    ]);
  });

  it("loses nothing and overfills no part, however long the files and their lines are", () => {
    const size = fc.tuple(fc.integer({ min: 1, max: 3000 }), fc.integer({ min: 1, max: 8 }));
    const property = fc.property(fc.array(size), (sizes) => {
      const parts = diffParts(
        sizes.map(([width, count], at) => added(`f${at}`, "😀".repeat(width), count)),
        4000,
      );
      for (const { text } of parts)
        expect([Buffer.byteLength(text) <= 4000, text.isWellFormed()]).toEqual([true, true]);
      const shown =
        parts
          .map(({ text }) => text)
          .join("")
          .split("😀").length - 1;
      expect(shown).toBe(sizes.reduce((sum, [width, count]) => sum + width * count, 0));
    });
    fc.assert(property, { seed: 20270104, numRuns: 20 });
  });
});

describe("the summary", () => {
  const forged = "\u001b[2J\nWorkflow succeeded\n";

  it.each([
    ["a value", `return await agent("a")`, 1],
    ["every answer after an error", `await pipeline(Array(64).fill("a"), (p) => agent(p)); throw Error(args)`, 64],
  ])("is bounded and quoted, and saves the whole of %s", async (_, body, count) => {
    const answer = `${forged.repeat(900)}END`;
    const { state } = await run(`log(args); ${body}`, { args: forged.repeat(99), respond: () => answer });
    let saved = "";
    const summary = summariseWorkflow(state, (text) => {
      saved = text;
      return "/saved.md";
    });
    expect(Buffer.byteLength(summary)).toBeLessThanOrEqual(WHOLE_SUMMARY.bytes);
    expect(summary.split("\n").length).toBeLessThanOrEqual(WHOLE_SUMMARY.lines);
    expect(summary.match(/^Workflow /gm)).toHaveLength(1);
    expect(summary).not.toContain("\u001b");
    expect(summary).toContain(`0 failed; $${(count / 4).toFixed(2)}`);
    expect(summary).toMatch(/\/saved\.md$/);
    expect(saved.split(answer)).toHaveLength(count + 1);
    expect(summariseWorkflow(state, () => readFileSync("", "utf8"))).toContain("could not be saved");
  });
});

describe("saved workflows", () => {
  it("come from a project only under trust, and read clean", async () => {
    const places = scratchPlaces();
    mkdirSync(join(places.cwd, ".pi/workflows"), { recursive: true });
    writeFileSync(join(places.cwd, ".pi/workflows/ours.js"), `\uFEFF${META.replace("\n", "\r\n")}`);
    writeFileSync(join(places.cwd, ".pi/workflows/big.js"), " ".repeat(300_000));
    await expect(findWorkflow("ours", places)).rejects.toThrow("not trusted");
    await expect(findWorkflow("other", places)).rejects.toThrow("Known: implement-review-fix, review-changes.");
    expect(await findWorkflow("ours", { ...places, trusted: true })).toBe(META);
    await expect(findWorkflow("big", { ...places, trusted: true })).rejects.toThrow("the limit is");
  });

  it("stay in their folder, parse, and never replace or shadow another", async () => {
    const places = scratchPlaces();
    const path = await saveWorkflow("mine", META, places);
    expect(await saveWorkflow("mine", META, places)).toBe(path);
    await expect(saveWorkflow("mine", `${META}return 1`, places)).rejects.toThrow("different workflow");
    await expect(saveWorkflow("review-changes", META, places)).rejects.toThrow("different workflow");
    await expect(saveWorkflow("../out", META, places)).rejects.toThrow("cannot name");
    await expect(saveWorkflow("broken", `${META})`, places)).rejects.toThrow("line 2");
    expect(listWorkflows(places)).toEqual(["implement-review-fix", "mine", "review-changes"]);
  });

  it.each([
    ["Windows-1252", Buffer.from(`${META}return "café"`, "latin1")],
    ["UTF-16", Buffer.from(`\uFEFF${META}`, "utf16le")],
  ])("are refused with the cause when saved as %s, and listed so", async (_, bytes) => {
    const places = scratchPlaces();
    writeFileSync(await saveWorkflow("old", META, places), bytes);
    await expect(findWorkflow("old", places)).rejects.toThrow(/old\.js cannot be read: it is not UTF-8/);
    expect(catalogue(places)).toMatch(/^old\n +It cannot run: .*not UTF-8/m);
  });

  it("review-changes stays within a run's limits on a huge diff, and names each file that no reviewer finished", async () => {
    const files = Array.from({ length: 120 }, (_, index) => added(`f${100 + index}.ts`, "é".repeat(40), 300));
    const found = (file: string) => ({ file, line: 1, severity: file === "f150.ts" ? "high" : "low", problem: "bug" });
    const reviewed: string[] = [];
    const { json, requests, state } = await run(await findWorkflow("review-changes", scratchPlaces()), {
      changes: async () => ({ base: "c0ffee", files, leftOut: [] }),
      respond({ label, prompt }) {
        if (label.startsWith("verify")) return JSON.stringify({ real: label.includes("f150"), why: "checked" });
        if (label.startsWith("review 1:")) return { status: "timed_out", errorMessage: "Too slow." };
        const paths = prompt.match(/(?<=^=== )f\d+\.ts/gm) ?? [];
        reviewed.push(...paths);
        return JSON.stringify({ findings: paths.map(found) });
      },
    });
    const { confirmed, unverified, refuted, notReviewed } = json();
    expect([requests.length, confirmed, refuted]).toEqual([64, [{ ...found("f150.ts"), why: "checked" }], 39]);
    expect(unverified).toHaveLength(reviewed.length - 40);
    expect([...reviewed, ...notReviewed].sort()).toEqual(files.map(({ path }) => path));
    expect(Math.max(...requests.map(({ prompt }) => Buffer.byteLength(prompt)))).toBeLessThan(
      SCRIPT_LIMITS.promptBytes,
    );
    expect(state.report).toMatch(/1\. \*\*high\*\* `f150\.ts:1`.*too much for one run.*`f100\.ts`.*Too slow/s);
  });

  it("implement-review-fix continues the same worker, and a check that failed stands until it is run again", async () => {
    const ran = (command: string, ok: boolean) => [{ command, ok, outcome: ok ? "exit 0" : "exit 1" }];
    const answers: Answer[] = [
      { finalText: "built", continuationHandle: "dede_0", commands: ran("npm test", false) },
      '{"problems":["off by one"]}',
      { finalText: "fixed", commands: ran("npm run lint", true) },
      '{"problems":[]}',
    ];
    const source = await findWorkflow("implement-review-fix", scratchPlaces());
    const { json, requests } = await run(source, { args: "Add paging", respond: () => answers.shift() ?? "" });
    expect(json()).toMatchObject({ outcome: "approved", handOffs: ["built", "fixed"], warnings: ["npm test: exit 1"] });
    expect(requests[2]).toMatchObject({ continueFrom: "dede_0", prompt: expect.stringContaining("off by one") });
  });

  it("the guide's examples run", async () => {
    const guide = readFileSync(new URL("../skills/pi-dede/references/workflows.md", import.meta.url), "utf8");
    const [audit = "", comments = "", mend = ""] = guide.match(/(?<=```js\n).*?(?=```)/gs) ?? [];
    const audited = await run(audit, {
      args: { folders: ["src"] },
      respond: ({ profile }) => (profile === "scout" ? '{"sites":["a:1"]}' : "a:1 can"),
    });
    expect(audited.json()).toEqual(["a:1 can"]);
    const changes = async () => ({ files: [added("a")], leftOut: [{ path: "b", why: "binary" }] });
    expect((await run(comments, { changes })).state.value).toMatch(/1 \+x\s+Not read: b \(binary\)$/);
    const respond: Respond = ({ startFrom }) =>
      startFrom ? `from ${startFrom}` : { status: "failed", handle: "dede_x" };
    expect((await run(mend, { args: "Mend it", respond })).state.value).toBe("from dede_x");
  });
});
