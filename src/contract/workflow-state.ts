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
  /** `doing` is a question that waits for the person. */
  needsInput?: boolean | undefined;
  model: string;
  handle?: string | undefined;
  sessionId: string;
  /** Of all its tries. */
  usage: Usage;
  errorMessage?: string | undefined;
  /** The size of its change, and whatever speaks against a clean success. */
  measured?: string | undefined;
  isDoubtful?: boolean;
  /** The head of its answer, on one line. */
  answer: string;
}

/** Plain JSON, and bounded except for `whole`. */
export interface WorkflowState {
  name: string;
  description: string;
  status: "running" | "succeeded" | "failed" | "cancelled";
  /** What the run waits for, when that is not an agent at work. */
  waiting?: string | undefined;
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
  /** The head of the Markdown that the script gave, to be shown in place of its value. */
  report?: string | undefined;
  /** The file with what the model's summary had no room for. */
  savedIn?: string | undefined;
  error?: ScriptError;
  /** Only in the final state, for the summary: the uncut value, report and answers. Not to be stored. */
  whole?: { value: string; report: string | undefined; answers: string[] };
}
