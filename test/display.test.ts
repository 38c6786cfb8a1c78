import { stripVTControlCharacters } from "node:util";
import { CustomMessageComponent, initTheme, type Theme, ToolExecutionComponent } from "@earendil-works/pi-coding-agent";
import { type Component, getKeybindings, ProcessTerminal, TuiMainScreen, visibleWidth } from "@earendil-works/pi-tui";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { ChildRow } from "../src/contract/child-row.ts";
import { type LaneResult, type RunDetails, runStatus } from "../src/contract/result.ts";
import { sumUsage, type Usage } from "../src/contract/usage.ts";
import { Progress } from "../src/tools/progress.ts";
import { lines } from "../src/ui/blocks.ts";
import { renderCall } from "../src/ui/call.ts";
import { costLine } from "../src/ui/cost-line.ts";
import { laneView } from "../src/ui/live-view.ts";
import { renderDelivery, renderResult } from "../src/ui/run.ts";
import { childrenWidget } from "../src/ui/widget.ts";

initTheme("dark");
// Never started, so it draws nothing.
const tui = new TuiMainScreen(new ProcessTerminal());
const message = { role: "custom", customType: "dede-result", content: "", display: true, timestamp: 0 } as const;
const theme = piTheme();

/** Pi hands its theme only to renderers. */
function piTheme(): Theme {
  let given: Theme | undefined;
  new CustomMessageComponent(message, (_message, _options, theme) => {
    given = theme;
    return undefined;
  });
  if (!given) throw new Error("Pi gave no theme");
  return given;
}

function usage(total: number): Usage {
  const none = sumUsage([]);
  return { ...none, input: 1000, output: 200, totalTokens: 1200, cost: { ...none.cost, total } };
}

const lane = (changes: Partial<LaneResult> = {}): LaneResult => ({
  id: "auth",
  goal: "Trace the refresh",
  profile: "scout",
  runtime: "process",
  model: "anth/main",
  thinking: "low",
  tools: ["read"],
  contextMode: "fork",
  timeoutSeconds: 180,
  notes: [],
  sessionId: "session-1",
  status: "succeeded",
  finalText: "## Answer\n\n- The **token** expires early.\n- Second point.",
  usageByModel: {},
  durationMs: 42_000,
  toolCalls: 1,
  filesTouched: [],
  declinedDialogs: [],
  activity: ["read src/auth.ts"],
  usage: usage(0.0123),
  cacheReadRatio: 0.91,
  ...changes,
});

function run(results: LaneResult[]): RunDetails {
  return { version: 2, runId: "run", status: runStatus(results), durationMs: 43_000, results };
}

function callRow(args: unknown, expanded = false): ToolExecutionComponent {
  const row = new ToolExecutionComponent("dede_delegate", "call", args, {}, { renderCall, renderResult }, tui, ".");
  row.setExpanded(expanded);
  return row;
}

function resultRow(results: LaneResult[], { partial = false, expanded = false } = {}): ToolExecutionComponent {
  const row = callRow({ objective: "Fix login", agents: results }, expanded);
  row.updateResult({ content: [], details: run(results), isError: false }, partial);
  return row;
}

function delivery(content: string, details: unknown, expanded = false): Component {
  const component = new CustomMessageComponent({ ...message, content, details }, renderDelivery);
  component.setExpanded(expanded);
  return component;
}

function view(read: () => LaneResult, rows: number, close = () => {}): ReturnType<typeof laneView> {
  const component = laneView(read, { terminal: { rows }, requestRender() {} }, theme, getKeybindings(), close);
  onTestFinished(component.dispose);
  return component;
}

const screen = (component: Component, width = 120): string =>
  stripVTControlCharacters(component.render(width).join("\n"));

describe("the call", () => {
  const agents = [{ id: "auth", profile: "scout", contextMode: "fork", goal: "Trace it" }];

  test.each([[agents], [agents[0]], [JSON.stringify(agents)], [JSON.stringify(agents).slice(0, -3)]])(
    "shows each lane of %j",
    (agents) => {
      expect(screen(callRow({ objective: "Fix login", agents }))).toMatch(/Fix login\s+○ auth +scout · fork +Trace it/);
    },
  );

  test("takes arguments of any shape", () => {
    const agents = fc.oneof(
      fc.jsonValue(),
      fc.json(),
      fc.array(fc.record({ id: fc.jsonValue(), goal: fc.jsonValue() })),
    );
    const args = fc.oneof(fc.jsonValue(), fc.record({ objective: fc.jsonValue(), agents }));
    return fc.assert(
      fc.property(args, (args) => void expect(screen(callRow(args))).toMatch(/^\s+delegate\b/)),
      { seed: 1 },
    );
  });

  test("shows why it was refused, under what was asked", () => {
    const row = callRow({ agents });
    row.updateResult({ content: [{ type: "text", text: "objective is required." }], details: {}, isError: true });
    expect(screen(row)).toMatch(/Trace it\s+objective is required\./);
  });
});

describe("a run", () => {
  const statuses = ["queued", "running", "succeeded", "failed", "timed_out", "cancelled"] as const;

  test("shows progress, and how to step in", () => {
    const lanes = [lane(), lane({ id: "b", status: "running", doing: "bash npm test" }), lane({ status: "queued" })];
    const shown = screen(resultRow(lanes, { partial: true }), 60);
    expect(shown).toContain("1 done · 1 running · 1 queued");
    expect(shown).toMatch(/bash npm test\s+━+┄+ +42s \/ 3m00s · \$0\.0123 · main/);
    expect(shown).toContain("to cancel · /dede read|send|stop <id>");
  });

  test.each([false, true])("keeps its height while running (expanded: %s)", (expanded) => {
    const heights = statuses.map((status, index) => {
      const busy = { status, doing: "word ".repeat(index * 30), activity: Array(index * 2).fill("read a") };
      return resultRow([lane(busy), lane({ status: "running" })], { partial: true, expanded }).render(60).length;
    });
    expect(new Set(heights).size).toBe(1);
  });

  test("collapses to the goal once, a line of the answer and the figures", () => {
    const shown = screen(resultRow([lane()]));
    expect(shown.match(/Trace the refresh/g)).toHaveLength(1);
    expect(shown).toMatch(/ The token expires early\.\s+42s · \$0\.0123 · 91% cached · main · session-1/);
    expect(shown).not.toMatch(/Answer|Second point/);
  });

  test("shows what a worker really did, and no green tick if its last command failed or it was refused something", () => {
    const passed = { command: "npm test", outcome: "exit 0", ok: true };
    const worker = (facts: Partial<LaneResult>) => {
      const changes = { count: 3, added: 42, removed: 7, files: [], spans: [] };
      return screen(
        resultRow([lane({ finalText: "Done: all tests pass.", changes, commands: [passed], ...facts })]),
        80,
      );
    };
    expect(worker({})).toMatch(
      /✓ auth.*\s+Done: all tests pass\.\s+3 files \+42 -7 · npm test: exit 0\s+42s · \$0\.0123/,
    );
    const failed = worker({ commands: [{ ...passed, outcome: "exit 1", ok: false }] });
    const refused = worker({ refusedCalls: 2, refusals: ["bash rm -rf: No."] });
    expect(failed).toContain("3 files +42 -7 · npm test: exit 1");
    expect(refused).toContain("2 calls refused");
    expect(failed + refused).not.toMatch(/✓|succeeded/);
    expect(worker({ commands: [{ ...passed, command: "sed -i s/a/b/ a.ts" }] })).toContain("-7 · no check run");
    const command = "npm test -- test/terminate/kill.test.js";
    expect(worker({ commands: [{ ...passed, command }] })).toContain(`${command}: exit 0`);
    expect(worker({ status: "failed", handle: "dede_1" })).toContain("/dede send|diff|undo auth");
  });

  test("shows what an answer's lead-in leads to", () => {
    const finalText = "Sure! Here is what I found:\n\n- **`kill`** ends it at once.";
    expect(screen(resultRow([lane({ finalText })]))).toContain("what I found: kill ends it at once.");
  });

  test("expands to everything", () => {
    const extra = { fallbackReason: "Too long to fork", notes: ["A note"], artifactPath: "/answers/a.md" };
    const pane = lane({
      runtime: "pane",
      handle: "dede_1",
      sessionFile: "/my panes/dede_1/s.jsonl",
      status: "failed",
      errorMessage: "No luck",
    });
    const shown = screen(resultRow([lane(extra), pane], { expanded: true }));
    for (const part of [...Object.values(extra).flat(), "read src/auth.ts", "Second point", "failed: No luck"])
      expect(shown).toContain(part);
    expect(shown).toContain("pi --session session-1");
    expect(shown).toContain("pi --session '/my panes/dede_1/s.jsonl'");
  });

  test("gives each status its own glyph", () => {
    const glyphs = statuses.map(
      (status) => screen(resultRow([lane({ status })], { partial: true })).match(/(\S) auth /)?.[1],
    );
    expect(new Set(glyphs).size).toBe(statuses.length);
  });

  test("shows a background start as sent, without a bar", () => {
    const shown = screen(
      resultRow([lane({ status: "running", handle: "dede_0123456789", attachCommand: "tmux attach" })]),
    );
    expect(shown).toMatch(/dede_0123456789.*\s+tmux attach/);
    expect(shown).toContain("→ auth");
    expect(shown).not.toMatch(/[━┄]/);
  });

  test("is laid out once for a width", () => {
    const build = vi.fn(() => ["row"]);
    const component = lines(build);
    expect(component.render(80)).toBe(component.render(80));
    component.invalidate();
    component.render(80);
    expect(build).toHaveBeenCalledTimes(2);
  });

  test("survives details it cannot read, and Markdown that cannot be parsed", () => {
    expect(screen(delivery("", { results: [{}] }))).toContain("cannot be shown");
    const finalText = `${">".repeat(8000)} deep`;
    expect(screen(resultRow([lane({ finalText })], { expanded: true }))).toMatch(/deep[\s\S]*pi --session/);
  });
});

test("a delivery shows its results, or else the start of its text", () => {
  expect(screen(delivery("For the model", run([lane()])))).toContain("The token expires early.");
  const text = Array.from({ length: 20 }, (_, index) => `line ${index}`).join("\n");
  expect(screen(delivery(text, undefined))).toMatch(/line 5\s+… 14 more lines/);
  expect(screen(delivery(text, undefined, true))).toContain("line 19");
});

test("the cost line gives the total, then each model", () => {
  expect(costLine(3, { "a/small": usage(0.01), "a/big": usage(0.5) })).toBe(
    "Delegated to 3 children · $0.51 · a/big $0.50 (1.2k tokens) · a/small $0.0100 (1.2k tokens)",
  );
  expect(costLine(1, {})).toBe("Delegated to 1 child · $0.00");
});

const child: ChildRow = { id: "a", handle: "dede_0123456789", runtime: "pane", state: "idle", durationMs: 0, cost: 0 };

test("the widget stays small, and puts first the child that needs a person", () => {
  const rows: ChildRow[] = [...Array(8).fill(child), { ...child, id: "asker", state: "needs input" }];
  const shown = screen(childrenWidget(() => rows)(tui, theme)).split("\n");
  expect(shown).toHaveLength(6);
  expect(shown[0]).toMatch(/asker +needs input/);
  expect(shown[5]).toContain("4 more");
});

test("the live view follows the child, scrolls, closes and leaves no timer", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const activity = Array.from({ length: 30 }, (_, index) => `read file-${index}`);
  const read = vi.fn(() => lane({ status: "running", finalText: "", activity }));
  const close = vi.fn();
  const component = view(read, 20, close);
  expect(component.render(80)).toHaveLength(20);
  expect(screen(component)).toContain("file-29");

  read.mockReturnValue(lane({ status: "running", finalText: "So **far**", activity }));
  vi.advanceTimersToNextTimer();
  expect(screen(component)).toContain("So far");

  component.handleInput?.("\x1b[H");
  vi.advanceTimersToNextTimer();
  expect(screen(component)).toContain("file-0");
  expect(screen(component)).not.toContain("So far");

  read.mockImplementation(() => {
    throw new Error("Gone");
  });
  vi.advanceTimersToNextTimer();
  expect(screen(component)).toContain("Not up to date: Gone");

  for (const key of ["q", "\x1b"]) component.handleInput?.(key);
  expect(close).toHaveBeenCalledTimes(2);
  component.dispose();
  expect(vi.getTimerCount()).toBe(0);
});

test("progress is drawn at most five times a second, once a second when quiet, and not after the work", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [progress, draw, work] = [new Progress(), vi.fn(), Promise.withResolvers<void>()];
  const done = progress.during(work.promise, draw);
  expect(draw).toHaveBeenCalledTimes(1);
  for (let ms = 0; ms < 1000; ms++) {
    progress.change();
    vi.advanceTimersByTime(1);
  }
  expect(draw).toHaveBeenCalledTimes(1 + 5);
  vi.advanceTimersByTime(3000);
  expect(draw).toHaveBeenCalledTimes(1 + 5 + 3);
  work.resolve();
  await done;
  expect(vi.getTimerCount()).toBe(0);
});

describe("hostile text", () => {
  const wide = ["漢字かな", "👩‍👩‍👧", "🇯🇵", "❤️", "e\u0301", "\t", "\n", "\r", " ", "\u2028", "/long/path".repeat(9)];
  const marks = [
    "# ",
    "- ",
    "> ",
    "\n```\n",
    "**",
    "\n|a|漢|\n|-|-|\n|b|c|\n",
    "[a](http://a.invalid)",
    "&#27;[2J",
    "&#7;",
  ];
  const escapes = ["\x1b[2J", "\x1b[5m", "\x1b]0;title\x07", "\x1b]52;c;YQ==\x07", "\x1bP", "\x9b2J", "\x08", "\u202e"];
  const piece = fc.oneof(fc.constantFrom(...wide, ...marks, ...escapes), fc.string({ unit: "grapheme", maxLength: 4 }));
  const text = fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join(""));
  const status = fc.constantFrom("queued", "running", "succeeded", "failed", "timed_out", "cancelled");

  function components(text: string, status: LaneResult["status"]): Component[] {
    const single =
      "id goal model finalText errorMessage doing fallbackReason sessionId handle attachCommand artifactPath";
    const lists = "tools notes activity filesTouched declinedDialogs refusals";
    const file = { path: text, from: text, kind: "renamed", added: 1, removed: 1 } as const;
    const result = lane({
      status,
      commands: [{ command: text, outcome: "exit 1", ok: false }],
      changes: { count: 1, added: 1, removed: 1, files: [file], spans: [] },
      landing: { applied: false, keptIn: text, why: text },
      unmeasured: text,
      ...Object.fromEntries(single.split(" ").map((key) => [key, text])),
      ...Object.fromEntries(lists.split(" ").map((key) => [key, [text]])),
    });
    const args = {
      objective: text,
      runtime: text,
      agents: [{ id: text, profile: text, contextMode: text, goal: text }],
    };
    const agent = { ...result, label: text, phase: text, answer: text };
    const workflow = { ...result, name: text, agents: [agent], log: [text], error: { message: text }, value: text };
    const keyHint = (key: string, what: string): string => `${key} ${what}`;
    const rows = [false, true].flatMap((expanded) => {
      const context = { expanded, state: {}, isError: true, keyHint };
      return [
        renderCall(args, theme, { expanded, state: {} }),
        renderResult({ content: text }, { expanded, isPartial: false }, theme, context),
        ...[false, true].map((isPartial) =>
          renderResult({ content: [], details: run([result]) }, { expanded, isPartial }, theme, context),
        ),
        delivery(text, { workflow }, expanded),
        delivery(text, expanded ? run([result]) : undefined, expanded),
      ];
    });
    const widget = childrenWidget(() => [{ ...child, id: text, handle: text, doing: text }])(tui, theme);
    return [...rows, widget, view(() => result, 40), lines(() => [costLine(1, { [text]: usage(1) })])];
  }

  // Pi's own styling: colours, attributes other than blinking, and links.
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the escapes to allow
  const styling = /\x1b\[(?!5m)[\d;]*m|\x1b\]8;;[^\x07\x1b]*(\x07|\x1b\\)/g;

  function faults(shown: Component[], width: number): string[] {
    const isBad = (row: string): boolean =>
      visibleWidth(row) > width || /[\p{Cc}\u202e]|cannot be shown/u.test(row.replace(styling, ""));
    return shown.flatMap((component) => component.render(width).filter(isBad));
  }

  test("fits every width from 1 to 200", () => {
    const shown = components([...wide, ...marks, ...escapes].join(""), "failed");
    for (let width = 1; width <= 200; width++) expect(faults(shown, width), `width ${width}`).toEqual([]);
  });

  test("fits and stays text in any mixture", () => {
    const width = fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 200 }));
    return fc.assert(
      fc.property(text, status, width, (text, status, width) => {
        expect(faults(components(text, status), width)).toEqual([]);
      }),
      { seed: 1, numRuns: 150 },
    );
  });
});

test("a workflow's value is shown as a list, not as JSON", () => {
  const value = JSON.stringify({ found: [{ file: "a.ts", line: 1 }], left: [], refuted: 0 });
  const workflow = { name: "w", status: "succeeded", agents: [], log: [], usageByModel: {}, durationMs: 0, value };
  const rows = delivery("", { workflow }, false)
    .render(80)
    .map((row) => stripVTControlCharacters(row).trim());
  expect(rows.join("\n")).toContain("found:\n- file: a.ts · line: 1\nleft: none\nrefuted: 0");
});
