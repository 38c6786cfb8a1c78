import type { Theme } from "@earendil-works/pi-coding-agent";
import { unwrapJson } from "../contract/repair.ts";
import { isLive } from "../contract/result.ts";
import { sumUsage } from "../contract/usage.ts";
import type { AgentState, WorkflowState } from "../contract/workflow-state.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { counted } from "../text/plain.ts";
import { DOT, firstRows, indented, inline, joined, statusColor, statusGlyph, type View, wrapped } from "./blocks.ts";

const AGENTS_SHOWN = 6;
const VALUE_ROWS = 10;

function agentRow({ label, status, doing, errorMessage, answer }: AgentState, theme: Theme): string {
  return `${statusGlyph(theme, status)} ${inline(label)}  ${theme.fg("muted", inline(errorMessage ?? doing ?? answer))}`;
}

function phaseRows(phase: string, agents: AgentState[], { theme, expanded }: View): string[] {
  const done = agents.filter((agent) => !isLive(agent));
  const notable = agents.filter(({ status }) => status !== "succeeded" && status !== "queued");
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

function valueRows(value: string, { theme, expanded }: View, width: number): string[] {
  const text = /^[[{]/.test(value) ? outline(unwrapJson(value)).join("\n") : value;
  const rows = wrapped(theme, "toolOutput", text, width);
  return expanded ? rows : firstRows(rows, VALUE_ROWS);
}

export function workflowRows(state: WorkflowState, view: View, width: number): string[] {
  const { theme, expanded, keys } = view;
  const { status, agents, failed, durationMs, usageByModel, log, error, value } = state;
  const cost = formatCost(sumUsage(Object.values(usageByModel)).cost.total);
  const facts = [
    counted(agents.length, "agent"),
    ...(failed > 0 ? [`${failed} failed`] : []),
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
    log.slice(expanded ? 0 : -1).map((line) => theme.fg("dim", `› ${inline(line)}`)),
    error ? wrapped(theme, "error", `${error.line ? `Line ${error.line}: ` : ""}${error.message}`, width) : [],
    value ? valueRows(value, view, width) : [],
    hint ? [hint] : [],
  ];
  return [
    joined(theme, [theme.fg(statusColor(status), status), ...facts.map((fact) => theme.fg("dim", fact))]),
    ...paragraphs.flatMap((rows) => (rows.length > 0 ? ["", ...rows] : [])),
  ];
}
