import { WHOLE_SUMMARY } from "../contract/limits.ts";
import { sumUsage } from "../contract/usage.ts";
import type { AgentState, WorkflowState } from "../contract/workflow-state.ts";
import { excerpts, type SaveText } from "../report/excerpts.ts";
import { formatCost, formatDuration, formatTokens } from "../text/figures.ts";
import { counted, messageOf, oneLine } from "../text/plain.ts";
import { quoteWithin, type Room, sizeOf } from "../text/quote.ts";

const SECTION: Room = { bytes: 1500, lines: 20 };
const PATH_BYTES = 400;
/** Kept free for a heading and for the lines that give paths. */
const RESERVED: Room = { bytes: 1200 + PATH_BYTES, lines: 4 };
const LOG_LINES = 5;

function headline({ status, durationMs, agents, failed, usageByModel, budget }: WorkflowState): string {
  const usage = sumUsage(Object.values(usageByModel));
  const cancelled = agents.filter((agent) => agent.status === "cancelled").length;
  const counts = `${counted(agents.length, "agent")}, ${failed} failed${cancelled ? `, ${cancelled} cancelled` : ""}`;
  const tokens = `${formatTokens(usage.output)} output tokens`;
  const spent = budget !== undefined && usage.output >= budget ? ` The budget of ${budget} is spent.` : "";
  return `Workflow ${status} after ${formatDuration(durationMs)}: ${counts}; ${formatCost(usage.cost.total)}, ${tokens}.${spent}`;
}

function section(heading: string, text: string): string[] {
  const { quoted, cut } = quoteWithin(text, SECTION);
  return text === "" ? [] : [heading, cut ? `${quoted}…` : quoted];
}

const caption = ({ label, status, isDoubtful, handle }: AgentState): string =>
  `[${label}: ${status}${isDoubtful ? ", but check this" : ""}${handle ? `, ${handle}` : ""}]`;

/** A report stands in for the value, which would say the same again at the model's expense. */
function valueBeside(value: string, saveText: SaveText): string[] {
  try {
    return value ? [`The returned value is in ${oneLine(saveText(value), PATH_BYTES)}`] : [];
  } catch (error) {
    return [`The returned value could not be saved: ${oneLine(messageOf(error))}`];
  }
}

/** The one result that the model sees. Everything that a script or a child wrote is quoted. */
export function summariseWorkflow(state: WorkflowState, saveText: SaveText): string {
  const { agents, error, whole } = state;
  const place = error?.script ? " of a workflow that it called" : "";
  const unanswered = [
    ...agents.filter(({ status }) => status === "failed" || status === "timed_out"),
    ...agents.filter(({ status }) => status === "cancelled"),
  ];
  const measured = agents
    .filter((agent) => agent.measured)
    .sort((one, other) => Number(other.isDoubtful) - Number(one.isDoubtful));
  const top = [
    headline(state),
    quoteWithin(state.name, SECTION).quoted,
    ...section(
      error?.line ? `Error at line ${error.line}${place}:` : "Error:",
      error ? `${error.script ? `${error.script}: ` : ""}${error.message || "(no message)"}` : "",
    ),
    ...section("Agents that gave null:", unanswered.map((a) => `${caption(a)} ${a.errorMessage ?? ""}`).join("\n")),
    ...section("Measured:", measured.map((agent) => `${caption(agent)} ${agent.measured}`).join("\n")),
    ...section("Latest log lines:", state.log.slice(-LOG_LINES).join("\n")),
  ];
  const used = sizeOf(top.join("\n"));
  const room = {
    bytes: WHOLE_SUMMARY.bytes - RESERVED.bytes - used.bytes,
    lines: WHOLE_SUMMARY.lines - RESERVED.lines - used.lines,
  };
  const { value = "", report } = whole ?? state;
  if (report)
    return [...top, "Report:", ...excerpts([report], room, saveText), ...valueBeside(value, saveText)].join("\n");
  if (value) return [...top, "Returned value:", ...excerpts([value], room, saveText)].join("\n");

  const answers = agents.flatMap((agent, index) => {
    const answer = whole?.answers[index] ?? agent.answer;
    return answer === "" ? [] : [`${caption(agent)}\n${answer}`];
  });
  if (answers.length === 0) return [...top, "No value was returned."].join("\n");
  return [...top, "No value was returned. The agents' answers:", ...excerpts(answers, room, saveText)].join("\n");
}
