import type { Theme } from "@earendil-works/pi-coding-agent";
import { unwrapJson } from "../contract/repair.ts";
import { isLive } from "../contract/result.ts";
import { sumUsage } from "../contract/usage.ts";
import type { AgentState, WorkflowState } from "../contract/workflow-state.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { counted } from "../text/plain.ts";
import {
  DOT,
  firstRows,
  indented,
  inline,
  joined,
  markdown,
  statusColor,
  statusGlyph,
  type View,
  wrapped,
} from "./blocks.ts";

const AGENTS_SHOWN = 6;
const COLLAPSED_ROWS = { value: 10, report: 40 };

function agentRow(agent: AgentState, theme: Theme): string {
  const { label, status, doing, needsInput, errorMessage, measured, isDoubtful, answer } = agent;
  const glyph = statusGlyph(theme, needsInput ? "needs input" : isDoubtful ? "doubtful" : status);
  const said = [errorMessage, doing, measured].filter(Boolean).join(DOT) || answer;
  return `${glyph} ${inline(label)}  ${theme.fg("muted", inline(said))}`;
}

function phaseRows(phase: string, agents: AgentState[], { theme, expanded }: View): string[] {
  const done = agents.filter((agent) => !isLive(agent));
  const notable = agents.filter(({ status, measured }) => measured || (status !== "succeeded" && status !== "queued"));
  const heading = `${theme.bold(inline(phase || "Agents"))} ${theme.fg("dim", `${done.length} of ${agents.length} done`)}`;
  return [
    heading,
    ...indented((expanded ? agents : notable.slice(-AGENTS_SHOWN)).map((agent) => agentRow(agent, theme))),
  ];
}

/** A returned value as a person would list it: a line for each field, and one for each item of a list. */
function outline(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [String(value)];
  if (Array.isArray(value)) return value.length === 0 ? ["none"] : value.map((item) => `- ${outline(item).join(DOT)}`);
  return Object.entries(value).flatMap(([key, field]) => {
    const rows = outline(field);
    return rows.length === 1 && !rows[0]?.startsWith("- ") ? `${key}: ${rows[0]}` : [`${key}:`, ...indented(rows)];
  });
}

const isProse = (value: unknown): boolean =>
  [value].flat().some((item) => typeof item === "string" && item.includes("\n"));

/** Text is Markdown, also where a list or a field holds agents' whole answers. */
function valueRows(value: unknown, theme: Theme, width: number): readonly string[] {
  if (typeof value === "string") return markdown(theme)(value, width).map((row) => row.trimEnd());
  if (Array.isArray(value) && isProse(value))
    return value.flatMap((item) => ["", ...valueRows(item, theme, width)]).slice(1);
  if (Array.isArray(value) || !Object.values(Object(value)).some(isProse))
    return wrapped(theme, "toolOutput", outline(value).join("\n"), width);
  return Object.entries(Object(value)).flatMap(([key, field]) =>
    isProse(field)
      ? [theme.fg("toolOutput", `${inline(key)}:`), ...indented(valueRows(field, theme, width - 2))]
      : valueRows({ [key]: field }, theme, width),
  );
}

function resultRows(
  { value = "", report }: WorkflowState,
  { theme, expanded }: View,
  width: number,
): readonly string[] {
  const rows = valueRows(report || (/^[[{]/.test(value) ? unwrapJson(value) : value), theme, width);
  return expanded ? rows : firstRows(rows, COLLAPSED_ROWS[report ? "report" : "value"]);
}

export function workflowRows(state: WorkflowState, view: View, width: number): string[] {
  const { theme, expanded, keys } = view;
  const { status, waiting, agents, failed, durationMs, usageByModel, log, error, savedIn } = state;
  const cost = formatCost(sumUsage(Object.values(usageByModel)).cost.total);
  const doubtful = agents.filter(({ isDoubtful }) => isDoubtful).length;
  const facts = [
    counted(agents.length, "agent"),
    ...(failed > 0 ? [`${failed} failed`] : []),
    ...(doubtful > 0 ? [`${doubtful} to check`] : []),
    formatDuration(durationMs),
    cost,
  ];
  const phases = Map.groupBy(agents, ({ phase }) => phase);
  const hint = joined(theme, [
    status === "running" ? keys.keyHint("app.interrupt", "to cancel") : "",
    expanded ? "" : keys.keyHint("app.tools.expand", "to expand"),
  ]);
  const paragraphs = [
    [...phases].flatMap(([phase, members]) => phaseRows(phase, members, view)),
    waiting ? wrapped(theme, "muted", waiting, width) : [],
    log.slice(expanded ? 0 : -1).map((line) => theme.fg("dim", `› ${inline(line)}`)),
    error ? wrapped(theme, "error", `${error.line ? `Line ${error.line}: ` : ""}${error.message}`, width) : [],
    resultRows(state, view, width),
    expanded && savedIn ? wrapped(theme, "dim", `saved in ${savedIn}`, width) : [],
    hint ? [hint] : [],
  ];
  return [
    joined(theme, [theme.fg(statusColor(status), status), ...facts.map((fact) => theme.fg("dim", fact))]),
    ...paragraphs.flatMap((rows) => (rows.length > 0 ? ["", ...rows] : [])),
  ];
}
