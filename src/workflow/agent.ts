import { isDoubtful, standingFailures } from "../contract/lane-result.ts";
import type { Command, Landing, LaneResult, LaneStatus } from "../contract/result.ts";
import { sumUsage } from "../contract/usage.ts";
import type { AgentState } from "../contract/workflow-state.ts";
import { changeSize } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";

export const NAME_BYTES = 80;

/** One call of `agent()`. */
export interface Agent {
  label: string;
  phase: string;
  /** One lane for each try. */
  tries: LaneResult[];
  /** Set once the script has its answer. Until then a finished try may be followed by another. */
  outcome?: Pick<AgentState, "status" | "errorMessage">;
}

/** What a script's `facts()` gives: all of an agent's tries together, and none of it the child's own account. */
export interface Facts {
  label: string;
  status: LaneStatus;
  errorMessage: string | undefined;
  handle: string | undefined;
  model: string;
  cost: number;
  durationMs: number;
  toolCalls: number;
  hurried: boolean;
  filesTouched: string[];
  added: number;
  removed: number;
  unmeasured: string | undefined;
  commands: Command[];
  changedAfterLastCommand: boolean;
  refusedCalls: number;
  landing: Landing | undefined;
  /** The facts that speak against a clean success, in words. */
  concerns: string[];
}

export const answerOf = ({ tries }: Agent): string => tries.findLast((lane) => lane.finalText !== "")?.finalText ?? "";

function concernsOf({ commands, refusedCalls, refusals, declinedDialogs, landing }: LaneResult): string[] {
  return [
    landing?.keptIn && `${landing.applied ? "partly" : "NOT"} applied: kept in ${landing.keptIn} (${landing.why})`,
    ...standingFailures(commands).map(({ command, outcome }) => `${command}: ${outcome}`),
    refusedCalls && `${counted(refusedCalls, "call")} refused; the last was ${refusals?.at(-1)}`,
    declinedDialogs.length > 0 && `declined, as nobody answered: ${declinedDialogs.at(-1)}`,
  ].filter((concern): concern is string => Boolean(concern));
}

export function factsOf({ label, tries, outcome }: Agent): Facts {
  const lane = tries.at(-1);
  const total = (pick: (each: LaneResult) => number | undefined): number =>
    tries.reduce((sum, each) => sum + (pick(each) ?? 0), 0);
  return {
    label,
    status: outcome?.status ?? (!lane || lane.status === "queued" ? "queued" : "running"),
    errorMessage: outcome?.errorMessage,
    handle: lane?.handle,
    model: lane?.model ?? "",
    cost: total(({ usage }) => usage.cost.total),
    durationMs: total(({ durationMs }) => durationMs),
    toolCalls: total(({ toolCalls }) => toolCalls),
    hurried: tries.some(({ hurried }) => hurried),
    filesTouched: [...new Set(tries.flatMap(({ filesTouched }) => filesTouched))],
    added: total(({ changes }) => changes?.added),
    removed: total(({ changes }) => changes?.removed),
    unmeasured: tries.findLast(({ unmeasured }) => unmeasured)?.unmeasured,
    commands: tries.flatMap(({ commands = [] }) => commands),
    changedAfterLastCommand: tries.some(({ changedAfterLastCommand }) => changedAfterLastCommand),
    refusedCalls: total(({ refusedCalls }) => refusedCalls),
    landing: tries.findLast(({ landing }) => landing)?.landing,
    concerns: tries.flatMap(concernsOf),
  };
}

export function stateOf(agent: Agent): AgentState {
  const { phase, tries, outcome } = agent;
  const { label, status, errorMessage, handle, model, filesTouched, added, removed, concerns } = factsOf(agent);
  const lane = tries.at(-1);
  const count = Math.max(filesTouched.length, ...tries.map(({ changes }) => changes?.count ?? 0));
  const size = tries.some(({ changes }) => changes) ? changeSize({ count, added, removed }) : counted(count, "file");
  const measured = [...(count > 0 ? [size] : []), ...concerns].join("; ");
  return {
    label: oneLine(label, NAME_BYTES),
    phase,
    status,
    doing: !outcome && lane?.doing ? oneLine(lane.doing) : undefined,
    needsInput: !outcome && lane?.needsInput,
    model,
    handle,
    sessionId: tries.findLast(({ sessionId }) => sessionId !== "")?.sessionId ?? "",
    usage: sumUsage(tries.map(({ usage }) => usage)),
    errorMessage: errorMessage && oneLine(errorMessage, 300),
    measured: outcome && measured ? oneLine(measured, 500) : undefined,
    isDoubtful: status === "succeeded" && tries.some(isDoubtful),
    answer: oneLine(answerOf(agent)),
  };
}
