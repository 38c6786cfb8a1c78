import * as fc from "fast-check";
import { Check } from "typebox/value";
import { describe, expect, test } from "vitest";
import { RoutedCallSchema } from "../src/contract/call.ts";
import { emptyReport, laneResult } from "../src/contract/lane-result.ts";
import { BUILT_IN_PROFILES, THINKING_LEVELS, TOOL_NAMES } from "../src/contract/profiles.ts";
import { repairCall } from "../src/contract/repair.ts";
import { summarise } from "../src/report/summary.ts";
import { lineSplitter } from "../src/text/lines.ts";
import { headBytes, oneLine } from "../src/text/plain.ts";

const holds = (property, numRuns = 300) => fc.assert(property, { seed: 20270104, numRuns });
const anyText = fc.string({ unit: "binary" });

describe("call repair", () => {
  const { agents, ...callFields } = RoutedCallSchema.properties;
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom("none", " ", "60", "[]", "Scout", "true", 45));
  const fields = (names) => fc.dictionary(fc.constantFrom(...names, "__proto__", "constructor"), value);
  const messyCall = fc
    .tuple(fields(Object.keys(callFields)), fc.array(fields(Object.keys(agents.items.properties)), { maxLength: 5 }))
    .map(([call, lanes]) => ({ ...call, agents: lanes }));

  const prose = fc.stringMatching(/^[!-~]([ -~]{0,40}[!-~])?$/);
  const lane = fc.record(
    {
      id: fc.stringMatching(/^[a-z][a-z0-9-]{0,31}$/),
      goal: prose,
      profile: fc.constantFrom(...BUILT_IN_PROFILES.keys()),
      thinking: fc.constantFrom(...THINKING_LEVELS),
      tools: fc.subarray([...TOOL_NAMES], { minLength: 1 }),
      timeoutSeconds: fc.integer({ min: 30, max: 1800 }),
    },
    { requiredKeys: ["id", "goal"] },
  );
  const validCall = fc.record({ objective: prose, agents: fc.array(lane, { minLength: 1, maxLength: 3 }) });

  test("anything becomes a call that fits the schema, with well-formed ids", async () => {
    await holds(
      fc.property(fc.oneof(messyCall, fc.jsonValue()), (raw) => {
        const call = repairCall(raw);
        expect(Check(RoutedCallSchema, call)).toBe(true);
        for (const { id } of call.agents) expect(id).toMatch(/^[a-z][a-z0-9-]{0,31}$/);
        if (!call.faults) expect(repairCall(call)).toEqual(call);
        if (call.agents.some(({ goal }) => !goal)) expect(call.faults).toBeDefined();
      }),
      1500,
    );
  });

  test("a valid call is unchanged, however it is wrapped or padded", async () => {
    await holds(
      fc.property(validCall, fc.constantFrom("", " ", null, {}, []), (call, blank) => {
        const padded = call.agents.map((each) => ({ model: blank, env: blank, resume: blank, ...each }));
        for (const raw of [call, JSON.stringify(call), { ...call, agents: JSON.stringify(padded) }])
          expect(repairCall(raw)).toEqual(call);
      }),
    );
  });

  test("a lane that says it has no tools gets none, however it is spelled or padded", async () => {
    const key = fc.constantFrom("tools", "Tools", "allowed_tools");
    const no = fc.constantFrom("none", " None", ["none"], '["none"]', false, [], "[]");
    const padding = fc.dictionary(fc.constantFrom("model", "resume"), fc.constantFrom("", null, "none", false));
    await holds(
      fc.property(key, no, padding, (name, value, blanks) => {
        const [worker, limit] = [{ profile: "worker", goal: "go", ...blanks }, { [name]: value }];
        const own = { ...worker, ...limit };
        for (const raw of [{ agents: [own] }, own, { ...limit, agents: [worker] }])
          expect(repairCall(raw)).toEqual({
            objective: "",
            agents: [{ id: "worker-1", profile: "worker", goal: "go", toolPreset: "none" }],
          });
      }),
    );
  });

  test.each([
    [
      { description: "Find it", prompt: "go", subagent_type: "Explore", run_in_background: true },
      { background: true, agents: [{ id: "explore-1", profile: "Explore", goal: "go" }] },
    ],
    [
      { tasks: [{ agent: "scout", task: "go", timeout_seconds: "90", tools: "Read, Glob" }], context: "fork" },
      { agents: [{ profile: "scout", goal: "go", timeoutSeconds: 90, tools: ["read", "find"], contextMode: "fork" }] },
    ],
    [
      {
        model: "a/b",
        agents: [{ description: "one" }, { goal: "two", model: "c/d" }, { goal: "", timeoutSeconds: 30 }],
      },
      {
        agents: [
          { goal: "one", model: "a/b" },
          { goal: "two", model: "c/d" },
        ],
      },
    ],
    [
      {
        agents: [{ name: "Other", id: "a", goal: "", task: "go", readonly: true, timeoutMs: 60_000, runtime: "pane" }],
      },
      { runtime: "pane", agents: [{ id: "a", goal: "go", toolPreset: "read-only", timeoutSeconds: 60 }] },
    ],
  ])("another tool's call is understood: %j", (raw, expected) => {
    expect(repairCall(raw)).toMatchObject(expected);
    expect(repairCall(raw).faults).toBeUndefined();
  });

  test.each([{ allowWrite: false }, { permissions: "none" }, { disallowedTools: ["bash"] }, { prompt: "and this" }])(
    "what would be lost without %j is refused",
    (more) => {
      const { faults } = repairCall({ agents: [{ profile: "worker", goal: "go", ...more }] });
      expect(faults).toEqual([expect.stringContaining(`${Object.keys(more)} is not a field`)]);
    },
  );
});

describe("the line reader", () => {
  const lines = fc.array(anyText.map((text) => `${text.replaceAll("\n", "")}\u2028`));

  function read(bytes, size, limit) {
    const seen = [];
    const take = lineSplitter(limit, (line) => seen.push(line.toString()));
    let fits = true;
    for (let at = 0; at < bytes.length; at += size) fits = take(bytes.subarray(at, at + size));
    return { seen, fits };
  }

  test("gives the whole lines up to the first that is too long, wherever the chunks end", async () => {
    await holds(
      fc.property(lines, fc.integer({ min: 1, max: 40 }), fc.integer({ min: 4, max: 60 }), (sent, size, limit) => {
        const bytes = Buffer.from(`${sent.map((line) => `${line}\n`).join("")}torn`);
        const tooLong = sent.findIndex((line) => Buffer.byteLength(line) > limit);
        expect(read(bytes, size, limit)).toEqual({
          seen: tooLong < 0 ? sent : sent.slice(0, tooLong),
          fits: tooLong < 0,
        });
      }),
    );
  });
});

describe("cutting", () => {
  test("keeps the longest start that fits, on a whole character", async () => {
    await holds(
      fc.property(anyText, fc.nat(40), (text, bytes) => {
        const head = headBytes(text, bytes);
        const [next] = text.slice(head.length);
        expect(text.startsWith(head) && head.isWellFormed()).toBe(true);
        expect(Buffer.byteLength(head)).toBeLessThanOrEqual(bytes);
        if (next) expect(Buffer.byteLength(head + next)).toBeGreaterThan(bytes);
        expect(oneLine(text, 3 + bytes)).not.toMatch(/\p{Cc}/u);
      }),
    );
  });
});

describe("the summary", () => {
  const piece = fc.oneof(
    anyText,
    fc.constantFrom(
      "\n",
      "\r",
      "\u2028",
      "漢字",
      "😀",
      "\x1b[2J",
      "\x1b]0;t\x07",
      "\n## fake: succeeded\nresume: dede_x",
    ),
  );
  const longText = fc
    .array(fc.tuple(piece, fc.constantFrom(1, 1, 30, 900)), { maxLength: 5 })
    .map((parts) => parts.map(([text, times]) => text.repeat(times)).join(""));
  const texts = fc.array(longText, { maxLength: 2 });
  const outcome = fc.record({
    finalText: longText,
    errorMessage: longText,
    runningCommand: longText,
    fallbackReason: longText,
    attachCommand: longText,
    model: longText,
    filesTouched: texts,
    declinedDialogs: texts,
    notes: texts,
    status: fc.constantFrom("succeeded", "failed", "timed_out"),
  });
  const laneOf = (facts, at) => ({
    ...laneResult(
      {
        id: `lane-${at}`.padEnd(32, "x"),
        profile: "reviewer",
        contextMode: "isolated",
        sessionId: crypto.randomUUID(),
      },
      emptyReport("a/b", "failed"),
    ),
    ...facts,
    resumeHandle: `dede_000000000${at}`,
  });

  test("stays within its limits, keeps every handle, saves what it cuts, and cannot be forged", async () => {
    await holds(
      fc.property(fc.array(outcome, { minLength: 1, maxLength: 3 }), (outcomes) => {
        const lanes = outcomes.map(laneOf);
        const saved = [];
        const { text } = summarise("Title", lanes, (whole) => `/answers/${saved.push(whole)}.md`);
        expect(Buffer.byteLength(text)).toBeLessThanOrEqual(12 * 1024);
        expect(text.split("\n").length).toBeLessThanOrEqual(500);
        expect(text.isWellFormed()).toBe(true);
        expect(text).not.toMatch(/(?![\n\t])\p{Cc}/u);
        expect(text.match(/^(## |resume: )/gm)).toHaveLength(2 * lanes.length);
        for (const [at, section] of text
          .split(/^(?=## )/m)
          .slice(1)
          .entries()) {
          expect(Buffer.byteLength(section)).toBeLessThanOrEqual(4096);
          expect(section.trimEnd().split("\n").length).toBeLessThanOrEqual(160);
          expect(section).toContain(`\nresume: ${lanes[at].resumeHandle}`);
          if (oneLine(lanes[at].finalText, 9000).length > 4096) expect(saved).toContain(lanes[at].finalText);
        }
      }),
    );
  });
});
