import type { Theme } from "@earendil-works/pi-coding-agent";
import { formatCost, formatDuration } from "../contract/figures.ts";
import { isLive } from "../contract/result.ts";
import { counted } from "../contract/text.ts";
import { sumUsage } from "../contract/usage.ts";
import type { AgentState, WorkflowState } from "../workflow/state.ts";
import { DOT, indented, inline, statusColor, statusGlyph, wrapped } from "./blocks.ts";

const AGENTS_SHOWN = 6;
const VALUE_ROWS = 8;

function agentRow({ label, status, doing, errorMessage, answer }: AgentState, theme: Theme): string {
  return `${statusGlyph(theme, status)} ${inline(label)}  ${theme.fg("muted", inline(errorMessage ?? doing ?? answer))}`;
}

function phaseRows(phase: string, agents: AgentState[], theme: Theme, expanded: boolean): string[] {
  const done = agents.filter((agent) => !isLive(agent));
  const notable = agents.filter(({ status }) => status !== "succeeded" && status !== "queued");
  const heading = `${theme.bold(inline(phase || "agents"))} ${theme.fg("dim", `${done.length}/${agents.length}`)}`;
  return [
    heading,
    ...indented((expanded ? agents : notable.slice(-AGENTS_SHOWN)).map((agent) => agentRow(agent, theme))),
  ];
}

export function workflowRows(state: WorkflowState, theme: Theme, expanded: boolean, width: number): string[] {
  const { name, status, agents, failed, durationMs, usageByModel, log, error, value = "" } = state;
  const cost = formatCost(sumUsage(Object.values(usageByModel)).cost.total);
  const facts = [
    inline(name),
    counted(agents.length, "agent"),
    ...(failed > 0 ? [`${failed} failed`] : []),
    formatDuration(durationMs),
    cost,
  ];
  const phases = Map.groupBy(agents, ({ phase }) => phase);
  const valueRows = value === "" ? [] : wrapped(theme, "toolOutput", value, width);
  const shown =
    expanded || valueRows.length <= VALUE_ROWS ? valueRows : [...valueRows.slice(0, VALUE_ROWS), theme.fg("dim", "…")];
  return [
    theme.fg(statusColor(status), status) + theme.fg("dim", DOT + facts.join(DOT)),
    ...[...phases].flatMap(([phase, members]) => phaseRows(phase, members, theme, expanded)),
    ...log.slice(expanded ? 0 : -1).map((line) => theme.fg("dim", `› ${inline(line)}`)),
    ...(error ? wrapped(theme, "error", `${error.line ? `Line ${error.line}: ` : ""}${error.message}`, width) : []),
    ...(shown.length > 0 ? ["", ...shown] : []),
  ];
}
