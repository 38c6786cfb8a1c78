import type { ImageContent, TextContent } from "@earendil-works/pi-ai";
import type { MessageRenderOptions, Theme, ThemeColor, ToolRenderResultOptions } from "@earendil-works/pi-coding-agent";
import { Box, type Component } from "@earendil-works/pi-tui";
import { isLive, type LaneResult, type RunDetails } from "../contract/result.ts";
import { sumUsage } from "../contract/usage.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";
import {
  DOT,
  indented,
  inline,
  joined,
  lines,
  markdown,
  statusColor,
  statusWord,
  type View,
  wrapped,
} from "./blocks.ts";
import type { RowState } from "./call.ts";
import { assignmentOf, headings, laneBrief, latest, progress, stateOf } from "./lane.ts";
import { laneDetail } from "./lane-detail.ts";
import { workflowRows } from "./workflow.ts";

type Output = { content: string | (TextContent | ImageContent)[]; details?: unknown };

const COLLAPSED_TEXT_ROWS = 6;
const RECENT_CALLS = 4;
const OUTCOMES = ["succeeded", "doubtful", "failed", "timed_out", "cancelled", "running", "queued"] as const;

function runOf({ details }: Output): RunDetails | undefined {
  const { results } = Object(details);
  return Array.isArray(results) && results.length > 0 ? (details as RunDetails) : undefined;
}

const costOf = ({ results }: RunDetails): string => formatCost(sumUsage(results.map(({ usage }) => usage)).cost.total);
const totals = (run: RunDetails, theme: Theme): string =>
  theme.fg("dim", formatDuration(run.durationMs) + DOT + costOf(run));

function steeringHint({ results }: RunDetails, theme: Theme): string {
  const [only, other] = results.filter(isLive);
  return theme.fg("dim", `/dede read|send|stop ${only && !other ? oneLine(only.id, 40) : "<id>"}`);
}

function nextStepHint({ results }: RunDetails, theme: Theme): string {
  const unfinished = results.filter(({ status, handle, sessionId }) => status !== "succeeded" && handle && sessionId);
  const changed = results.filter(({ changes }) => changes?.count);
  const verbs = [...(unfinished.length > 0 ? ["send"] : []), ...(changed.length > 0 ? ["diff", "undo"] : [])];
  const [only, other] = new Set([...unfinished, ...changed]);
  return only ? theme.fg("dim", `/dede ${verbs.join("|")} ${other ? "<id>" : oneLine(only.id, 40)}`) : "";
}

function laneRows(run: RunDetails, view: View, width: number, body: (lane: LaneResult) => string[]): string[] {
  const lanes = run.results
    .map(assignmentOf)
    .map((lane) => (isLive(lane) && !view.isPartial ? { ...lane, status: "sent" as const } : lane));
  const tops = headings(lanes, view.theme, width, view.expanded);
  return run.results.flatMap((lane, index) => ["", ...(tops[index] ?? []), ...indented(body(lane))]);
}

/** Every lane takes the same rows whatever its state, so the transcript does not jump. */
function runningRows(run: RunDetails, view: View, width: number): string[] {
  const { theme, expanded, keys } = view;
  const count = (status: string): number => run.results.filter((lane) => lane.status === status).length;
  const [running, queued] = [count("running"), count("queued")];
  const counts = [`${run.results.length - running - queued} done`, `${running} running`, `${queued} queued`];
  const recent = ({ activity }: LaneResult): string[] =>
    Array.from({ length: expanded ? RECENT_CALLS : 0 }, (_, index) => {
      const call = activity.slice(-RECENT_CALLS)[index];
      return call ? theme.fg("dim", `› ${inline(call)}`) : "";
    });
  return [
    joined(theme, [theme.fg("muted", counts.join(DOT)), totals(run, theme)]),
    ...laneRows(run, view, width, (lane) => [latest(lane, theme), progress(lane, theme, width), ...recent(lane)]),
    "",
    joined(theme, [keys.keyHint("app.interrupt", "to cancel"), steeringHint(run, theme)]),
  ];
}

function resultRows(run: RunDetails, view: View, width: number): string[] {
  const { theme, expanded, keys } = view;
  const counts = OUTCOMES.map((status) => {
    const { length } = run.results.filter((lane) => stateOf(lane) === status);
    return length > 0 ? theme.fg(statusColor(status), `${length} ${statusWord(status)}`) : "";
  });
  const started = run.status === "running";
  const hints = [
    started ? steeringHint(run, theme) : nextStepHint(run, theme),
    expanded ? "" : keys.keyHint("app.tools.expand", "to expand"),
  ];
  const inner = width - 2;
  const body = (lane: LaneResult): string[] =>
    expanded ? laneDetail(lane, theme, inner, markdown(theme)(lane.finalText, inner)) : laneBrief(lane, theme, inner);
  return [
    // A start stays in the transcript, where "running" would soon be untrue.
    started
      ? theme.fg("muted", `${counted(run.results.filter(isLive).length, "lane")} sent to the background`)
      : joined(theme, [...counts, totals(run, theme)]),
    ...laneRows(run, view, width, body),
    ...(hints.some(Boolean) ? ["", joined(theme, hints)] : []),
  ];
}

function textRows({ content }: Output, color: ThemeColor, { theme, expanded, keys }: View, width: number): string[] {
  const parts =
    typeof content === "string" ? [content] : content.map((part) => (part.type === "text" ? part.text : ""));
  const rows = wrapped(theme, color, parts.join("\n").trim(), width);
  if (expanded || rows.length <= COLLAPSED_TEXT_ROWS + 1) return rows;
  const more = theme.fg("dim", `… ${counted(rows.length - COLLAPSED_TEXT_ROWS, "more line")}`);
  return [...rows.slice(0, COLLAPSED_TEXT_ROWS), joined(theme, [more, keys.keyHint("app.tools.expand", "to expand")])];
}

export function renderResult(
  result: Output,
  { expanded, isPartial }: ToolRenderResultOptions,
  theme: Theme,
  context: View["keys"] & { state: RowState; isError: boolean },
): Component {
  const run = runOf(result);
  const view = { theme, expanded, isPartial, keys: context };
  context.state.lanesShown = run !== undefined;
  const { workflow } = Object(result.details);
  if (workflow) return lines((width) => workflowRows(workflow, view, width));
  if (!run) return lines((width) => ["", ...textRows(result, context.isError ? "error" : "toolOutput", view, width)]);
  return lines((width) => (isPartial ? runningRows : resultRows)(run, view, width));
}

export function renderDelivery(message: Output, options: MessageRenderOptions, theme: Theme): Component {
  const run = runOf(message);
  const view = { theme, expanded: options.expanded, keys: options };
  const { workflow } = Object(message.details);
  const body = (width: number): string[] => {
    if (workflow) return workflowRows(workflow, view, width);
    return run ? resultRows(run, view, width) : textRows(message, "customMessageText", view, width);
  };
  const box = new Box(options.outputPad, 1, (text) => theme.bg("customMessageBg", text));
  box.addChild(
    lines((width) => [
      theme.fg("customMessageLabel", theme.bold(workflow ? `workflow ${inline(workflow.name)}` : "delegate")) +
        theme.fg("muted", " from the background"),
      ...body(width),
    ]),
  );
  // The box's padding alone can be wider than the terminal.
  return lines((width) => box.render(width));
}
