import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { PROFILE_NAMES, RUNTIMES, THINKING_LEVELS } from "./profiles.ts";
import { Spending, Usage } from "./usage.ts";

const text = Type.Optional(Type.String());
const number = Type.Optional(Type.Number());
const texts = Type.Array(Type.String());

/** What one turn did, measured from its events. */
export const TurnReport = Type.Object({
  status: choice(["queued", "running", "succeeded", "failed", "timed_out", "cancelled"]),
  finalText: Type.String(),
  errorMessage: text,
  /** The `provider/id` that replied, or that was asked for until one has. */
  model: Type.String(),
  usageByModel: Spending,
  durationMs: Type.Number(),
  firstEventMs: number,
  /** The child was warned of its deadline before it finished. */
  hurried: Type.Optional(Type.Boolean()),
  toolCalls: Type.Number(),
  filesTouched: texts,
  runningCommand: text,
  lastCommand: text,
  declinedDialogs: texts,
  /** The latest tool calls with their arguments, oldest first. */
  activity: texts,
  /** What a running child is doing now. */
  doing: text,
});
export type TurnReport = Static<typeof TurnReport>;
export type LaneStatus = TurnReport["status"];

/** What was asked of a lane, and how it was set up. */
export const LaneHeading = Type.Object({
  id: Type.String(),
  goal: Type.String(),
  profile: choice(PROFILE_NAMES),
  runtime: choice(RUNTIMES),
  model: Type.String(),
  thinking: choice(THINKING_LEVELS),
  tools: texts,
  contextMode: choice(["fork", "isolated"]),
  fallbackReason: text,
  inheritedTokens: number,
  timeoutSeconds: number,
  continuationIndex: number,
  notes: texts,
  /** Empty for a lane that never started. */
  sessionId: Type.String(),
  sessionFile: text,
  /** Set for background and pane children. */
  handle: text,
  attachCommand: text,
  duty: text,
});
export type LaneHeading = Static<typeof LaneHeading>;

export const LaneResult = Type.Object({
  ...LaneHeading.properties,
  ...TurnReport.properties,
  usage: Usage,
  /** The share of prompt tokens that the provider read from its cache. */
  cacheReadRatio: number,
  artifactPath: text,
  continuationHandle: text,
  resumeHandle: text,
});
export type LaneResult = Static<typeof LaneResult>;

/** The part of a result that Pi describes to the model for its codemode scripts, which receive all of it. */
export const ScriptResult = Type.Object({
  status: Type.String(),
  results: Type.Array(
    Type.Pick(LaneResult, [
      "id",
      "status",
      "finalText",
      "errorMessage",
      "artifactPath",
      "handle",
      "continuationHandle",
      "resumeHandle",
    ]),
  ),
});

export interface RunDetails {
  version: 2;
  runId: string;
  status: "succeeded" | "partial" | "failed" | "cancelled" | "running";
  durationMs: number;
  results: LaneResult[];
  /** The background results that this message or tool result is the receipt for. */
  deliveryIds?: string[];
}

/** The custom type of the message that delivers background results. */
export const RESULT_MESSAGE = "dede-result";

export const isLive = ({ status }: { status: string }): boolean => status === "queued" || status === "running";

export function runStatus(results: readonly LaneResult[]): RunDetails["status"] {
  const has = (status: LaneStatus): boolean => results.some((result) => result.status === status);
  if (results.some(isLive)) return "running";
  if (results.every((result) => result.status === "succeeded")) return "succeeded";
  if (has("succeeded")) return "partial";
  return has("cancelled") ? "cancelled" : "failed";
}
