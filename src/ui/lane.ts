import type { Theme } from "@earendil-works/pi-coding-agent";
import { isCheck } from "../contract/commands.ts";
import { isDoubtful, standingFailures } from "../contract/lane-result.ts";
import { isLive, type LaneResult } from "../contract/result.ts";
import { changeSize, formatCost, formatDuration } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";
import {
  DOT,
  firstRows,
  flowed,
  indented,
  inline,
  padded,
  type State,
  statusColor,
  statusGlyph,
  statusWord,
  widest,
  wrapped,
} from "./blocks.ts";

export interface Assignment {
  id: string;
  status: State;
  /** Profile and mode. */
  setup: string;
  goal: string;
}

export function stateOf(lane: LaneResult): State {
  if (lane.needsInput) return "needs input";
  return isDoubtful(lane) ? "doubtful" : lane.status;
}

export function assignmentOf(lane: LaneResult): Assignment {
  const { id, goal, profile, contextMode, continuationIndex, startedFrom, worktree } = lane;
  const start = continuationIndex || startedFrom ? "continued" : worktree ? "worktree" : contextMode;
  return { id, status: stateOf(lane), goal, setup: profile + DOT + start };
}

/** The rows that name each lane. A wide terminal gets columns; a narrow one needs that room for the goal. */
export function headings(lanes: readonly Assignment[], theme: Theme, width: number, expanded: boolean): string[][] {
  const column = (key: "id" | "setup"): string[] => {
    const cells = lanes.map((lane) => oneLine(lane[key], 40));
    return cells.map((cell) => padded(cell, width >= 90 && !expanded ? widest(cells) : 0));
  };
  const [ids, setups] = [column("id"), column("setup")];
  return lanes.map(({ status, goal }, index) => {
    const name = `${statusGlyph(theme, status)} ${theme.bold(ids[index] ?? "")}  ${theme.fg("dim", setups[index] ?? "")}`;
    if (expanded) return [name, ...indented(wrapped(theme, "muted", goal, width - 2))];
    return [`${name}  ${theme.fg("muted", inline(goal))}`];
  });
}

/** The first line that says something: no heading, rule, fence or bare label. A lead-in takes the next line with it. */
function gist(answer: string): string {
  const rows = answer.slice(0, 4096).split("\n");
  const isHeading = (row: string, index: number): boolean =>
    /^\s*(#{1,6}\s|```|~~~|\*\*[^*.]{1,30}\*\*:?\s*$)/.test(row) || /^(={3,}|-{3,})\s*$/.test(rows[index + 1] ?? "");
  const [first = answer, next = ""] = rows.filter((row, index) => /[\p{L}\p{N}]/u.test(row) && !isHeading(row, index));
  const bare = (row: string): string =>
    inline(row)
      .replace(/^[-*+>] /, "")
      .replace(/\*\*([^*]+)\*\*/g, "$1")
      .replace(/`([^`]+)`/g, "$1");
  const leadsOn = bare(first).endsWith(":") && !next.startsWith("|");
  return leadsOn ? `${bare(first)} ${bare(next)}` : bare(first);
}

export function verdict(lane: LaneResult): string {
  const { status, errorMessage = "" } = lane;
  if (isDoubtful(lane)) return "it answered, but check the facts";
  return [errorMessage.includes(status) ? "" : statusWord(status), errorMessage].filter(Boolean).join(": ");
}

/** One row: what the lane is doing, what it answered, or why it did not. */
export function latest(lane: LaneResult, theme: Theme): string {
  if (lane.status === "succeeded") return gist(lane.finalText);
  if (lane.needsInput) return theme.fg("warning", inline(`needs input: ${lane.doing}`));
  if (lane.status === "running" || (lane.status === "queued" && lane.doing)) return inline(lane.doing ?? "running");
  return theme.fg(statusColor(lane.status), inline(verdict(lane)));
}

const modelName = ({ model }: LaneResult): string => inline(model.slice(model.lastIndexOf("/") + 1));

/** One row: time against the deadline, cost and model. */
export function progress(lane: LaneResult, theme: Theme, width: number): string {
  const limitMs = (lane.timeoutSeconds ?? 0) * 1000;
  const time = formatDuration(lane.durationMs).padStart(5) + (limitMs > 0 ? ` / ${formatDuration(limitMs)}` : "");
  const facts = theme.fg("dim", [time, formatCost(lane.usage.cost.total), modelName(lane)].join(DOT));
  if (limitMs <= 0) return facts;
  const cells = Math.max(4, Math.min(24, Math.floor(width / 6)));
  const share = Math.max(0, Math.min(1, lane.durationMs / limitMs));
  const filled = Math.ceil(share * cells);
  const color = lane.status === "running" && share >= 0.8 ? "warning" : statusColor(lane.status);
  return `${theme.fg(color, "━".repeat(filled))}${theme.fg("dim", "┄".repeat(cells - filled))} ${facts}`;
}

export function figures(lane: LaneResult): string[] {
  const cached = lane.cacheReadRatio ? `${Math.round(lane.cacheReadRatio * 100)}% cached` : "";
  return [formatDuration(lane.durationMs), lane.hurried ? "hurried" : "", formatCost(lane.usage.cost.total), cached];
}

/** What a writer really did, and what any child was refused. */
function measured(lane: LaneResult, theme: Theme, width: number): string[] {
  const { changes, filesTouched, commands = [], landing, refusedCalls, declinedDialogs } = lane;
  const check = commands.findLast(({ command }) => isCheck(command));
  const failures = standingFailures(commands);
  const shown = commands.filter((each) => each === check || failures.includes(each));
  const outcomes = shown.map(({ command, outcome, ok }) =>
    theme.fg(ok ? "success" : "error", `${oneLine(command, Math.max(24, width - 32))}: ${outcome}`),
  );
  const warnings = [
    check && lane.changedAfterLastCommand && "edited after that",
    !check && changes?.count && "no check run",
    refusedCalls
      ? `${counted(refusedCalls, "call")} refused`
      : declinedDialogs.length > 0 && "a question went unanswered",
    landing?.keptIn && (landing.applied ? "partly kept in its copy" : `not applied: /dede apply ${inline(lane.id)}`),
    lane.unmeasured && !changes && "shell changes not measured",
  ];
  const touched = filesTouched.length > 0 ? counted(filesTouched.length, "file") : changes && "no change";
  const size = changes?.count ? changeSize(changes) : touched;
  return [
    ...(size ? [size] : []),
    ...outcomes,
    ...warnings.flatMap((warning) => (warning ? theme.fg("warning", warning) : [])),
  ];
}

/** The collapsed body of a lane that has stopped, or that goes on in the background. */
export function laneBrief(lane: LaneResult, theme: Theme, width: number): string[] {
  const dim = (facts: string[]): string[] => flowed(facts, width).map((row) => theme.fg("dim", row));
  if (isLive(lane)) {
    const attach = lane.attachCommand ? wrapped(theme, "accent", lane.attachCommand, width) : [];
    return [...dim([inline(lane.handle ?? ""), lane.runtime, modelName(lane)]), ...attach];
  }
  // The session's id shares this row, and other figures give way to it. Pi takes the start of an id too.
  const [time = "", hurried = "", cost = "", cached = ""] = figures(lane);
  const session = inline(lane.sessionId);
  const choices = [
    [time, hurried, cost, cached, modelName(lane), session],
    [time, hurried, cost, modelName(lane), session],
    [time, cost, session],
  ];
  const bill = choices.find((facts) => flowed(facts, width).length === 1) ?? [time, cost, session];
  const facts = [...flowed(measured(lane, theme, width), width), theme.fg("dim", bill.filter(Boolean).join(DOT))];
  if (lane.status === "succeeded")
    return [...firstRows(wrapped(theme, "text", gist(lane.finalText), width), 2), ...facts];
  // The cause is often at the end of an error, so it may take more than one row.
  const cause = wrapped(theme, statusColor(lane.status), oneLine(verdict(lane), 240), width);
  return [...cause, ...(lane.finalText ? [`so far: ${gist(lane.finalText)}`] : []), ...facts];
}
