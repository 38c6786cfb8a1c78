import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import { isLive, type LaneResult } from "../contract/result.ts";
import { promptTokens } from "../contract/usage.ts";
import { formatCost, formatDuration, formatTokens } from "../text/figures.ts";
import { counted, oneLine, shellWord } from "../text/plain.ts";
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

const LABEL_WIDTH = 9;

export interface Assignment {
  id: string;
  status: State;
  /** Profile and mode. */
  setup: string;
  goal: string;
}

export function assignmentOf({ id, status, goal, profile, contextMode, continuationIndex }: LaneResult): Assignment {
  return { id, status, goal, setup: profile + DOT + (continuationIndex ? "continued" : contextMode) };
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

/** The first line that says something: no heading, rule, fence or bare label. */
function gist(answer: string): string {
  const rows = answer.slice(0, 4096).split("\n");
  const isHeading = (row: string, index: number): boolean =>
    /^\s*(#{1,6}\s|```|~~~|\*\*[^*.]{1,30}\*\*:?\s*$)/.test(row) || /^(={3,}|-{3,})\s*$/.test(rows[index + 1] ?? "");
  const row = rows.find((row, index) => /[\p{L}\p{N}]/u.test(row) && !isHeading(row, index)) ?? answer;
  return inline(row)
    .replace(/^[-*+>] /, "")
    .replace(/`([^`]+)`|\*\*([^*]+)\*\*/g, "$1$2");
}

const verdict = ({ status, errorMessage = "" }: LaneResult): string =>
  [errorMessage.includes(status) ? "" : statusWord(status), errorMessage].filter(Boolean).join(": ");

/** One row: what the lane is doing, what it answered, or why it did not. */
export function latest(lane: LaneResult, theme: Theme): string {
  if (lane.status === "succeeded") return gist(lane.finalText);
  if (lane.status === "running") return inline(lane.doing ?? "running");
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

function figures(lane: LaneResult): string[] {
  const cached = lane.cacheReadRatio === undefined ? "" : `${Math.round(lane.cacheReadRatio * 100)}% cached`;
  return [formatDuration(lane.durationMs), lane.hurried ? "hurried" : "", formatCost(lane.usage.cost.total), cached];
}

/** The collapsed body of a lane that has stopped, or that goes on in the background. */
export function laneBrief(lane: LaneResult, theme: Theme, width: number): string[] {
  const dim = (facts: string[]): string[] => flowed(facts, width).map((row) => theme.fg("dim", row));
  if (isLive(lane)) {
    const attach = lane.attachCommand ? wrapped(theme, "accent", lane.attachCommand, width) : [];
    return [...dim([inline(lane.handle ?? ""), lane.runtime, modelName(lane)]), ...attach];
  }
  const session = lane.sessionId && `session ${inline(lane.sessionId)}`;
  const facts = dim([...figures(lane), modelName(lane), session]);
  if (lane.status === "succeeded")
    return [...firstRows(wrapped(theme, "text", gist(lane.finalText), width), 2), ...facts];
  // The cause is often at the end of an error, so it may take more than one row.
  const cause = wrapped(theme, statusColor(lane.status), oneLine(verdict(lane), 240), width);
  return [...cause, ...(lane.finalText ? [`so far: ${gist(lane.finalText)}`] : []), ...facts];
}

function sessionCommand({ runtime, sessionFile, sessionId }: LaneResult): string | undefined {
  // A pane's session is kept outside the project's list, so its id would not be found.
  const session = runtime === "pane" ? sessionFile : sessionId;
  if (!session) return undefined;
  return `pi --session ${/^[\w./:-]+$/.test(session) ? session : shellWord(session)}`;
}

/** Everything known about a lane, around its rendered answer. */
export function laneDetail(lane: LaneResult, theme: Theme, width: number, answer: readonly string[]): string[] {
  const entry = (label: string, texts: (string | undefined)[], color: ThemeColor = "muted"): string[] => {
    const rows = texts.flatMap((text) => (text ? wrapped(theme, color, text, width - LABEL_WIDTH) : []));
    return rows.map((row, index) => theme.fg("dim", padded(index === 0 ? label : "", LABEL_WIDTH)) + row);
  };
  // A command or path is for copying, so its label moves out of the way before it is split.
  const copyable = (label: string, text = ""): string[] =>
    text && visibleWidth(text) > width - LABEL_WIDTH
      ? [theme.fg("dim", label), ...wrapped(theme, "accent", text, width)]
      : entry(label, [text], "accent");
  const facts = (items: string[]): string[] => flowed(items, width - LABEL_WIDTH);
  const inherited = lane.inheritedTokens ? `${formatTokens(lane.inheritedTokens)} tokens inherited` : "";
  const tokens = `${formatTokens(promptTokens(lane.usage))} in, ${formatTokens(lane.usage.output)} out`;
  const unlisted = lane.toolCalls - lane.activity.length;
  const live = isLive(lane);
  const before = [
    ...entry("model", facts([lane.model, `thinking ${lane.thinking}`])),
    ...entry("mode", [...facts([lane.contextMode, lane.runtime, inherited]), lane.fallbackReason]),
    ...entry("tools", [lane.tools.join(", ") || "none"]),
    ...entry(
      "notes",
      [...lane.notes, ...lane.declinedDialogs.map((asked) => `Declined a dialog: ${asked}`)],
      "warning",
    ),
    ...entry("activity", [
      unlisted > 0 ? `… ${counted(unlisted, "earlier call")}` : "",
      ...lane.activity.map((call) => `› ${call}`),
    ]),
    ...entry("changed", lane.filesTouched),
  ];
  const after = [
    ...entry("outcome", live ? [] : [verdict(lane)], statusColor(lane.status)),
    ...entry("stopped", [lane.runningCommand], "warning"),
    ...entry("used", live ? [] : facts([...figures(lane), tokens])),
    ...entry("handle", [lane.handle ?? lane.resumeHandle ?? lane.continuationHandle]),
    ...copyable("attach", lane.attachCommand),
    // A second Pi on a session that is still being written would split it.
    ...copyable("session", live ? "" : sessionCommand(lane)),
    ...copyable("saved in", lane.artifactPath),
  ];
  return answer.length > 0 ? [...before, "", ...answer, "", ...after] : [...before, ...after];
}
