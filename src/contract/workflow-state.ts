import type { LaneStatus } from "./result.ts";
import type { Spending, Usage } from "./usage.ts";

export interface ScriptError {
  message: string;
  line?: number;
  /** The name of the script that `line` is in, when that is one called through `workflow()`. */
  script?: string;
}

export interface AgentState {
  label: string;
  /** Empty before the script's first `phase()`. */
  phase: string;
  status: LaneStatus;
  doing?: string | undefined;
  model: string;
  sessionId: string;
  /** Of all its tries. */
  usage: Usage;
  errorMessage?: string | undefined;
  /** The head of its answer, on one line. */
  answer: string;
}

/** Plain JSON, and bounded except for `whole`. */
export interface WorkflowState {
  name: string;
  description: string;
  status: "running" | "succeeded" | "failed" | "cancelled";
  durationMs: number;
  /** In the order they were first entered. */
  phases: string[];
  /** The latest lines. */
  log: string[];
  agents: AgentState[];
  /** Agents that failed or timed out. */
  failed: number;
  usageByModel: Spending;
  budget?: number | undefined;
  /** The head of the returned value, as text. */
  value?: string;
  error?: ScriptError;
  /** Only in the final state, for the summary: the uncut value, and each agent's uncut answer. Not to be stored. */
  whole?: { value: string; answers: string[] };
}
