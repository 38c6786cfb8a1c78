import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { RUNTIMES, THINKING_LEVELS } from "./profiles.ts";
import { Spending, Usage } from "./usage.ts";

const text = Type.Optional(Type.String());
const number = Type.Optional(Type.Number());
const texts = Type.Array(Type.String());

export const Command = Type.Object({
  command: Type.String(),
  /** `exit 0`, `exit 1`, `exit code hidden`, `no match`, `timed out`, `refused`, `failed` or `unfinished`. */
  outcome: Type.String(),
  ok: Type.Boolean(),
});
export type Command = Static<typeof Command>;

const ChangedFile = Type.Object({
  path: Type.String(),
  kind: choice(["added", "deleted", "modified", "renamed"]),
  from: text,
  added: Type.Number(),
  removed: Type.Number(),
  binary: Type.Optional(Type.Boolean()),
});

/** Two snapshots. What differs between them is the child's work, but for the paths in `except`. */
export const Span = Type.Object({
  before: Type.String(),
  after: Type.String(),
  except: Type.Optional(texts),
  /** Some files that count as its work only because one of its commands was running when they changed. */
  inferred: Type.Optional(texts),
});
export type Span = Static<typeof Span>;

/** What a writer changed, taken from the tree itself. Paths start at the folder in which the master runs. */
const Changes = Type.Object({
  count: Type.Number(),
  added: Type.Number(),
  removed: Type.Number(),
  /** The first of them. */
  files: Type.Array(ChangedFile),
  spans: Type.Array(Span),
  /** Files that someone else changed during the turn. */
  byOthers: Type.Optional(texts),
});
export type Changes = Static<typeof Changes>;

/** What became of the work in a private copy. */
const Landing = Type.Object({
  applied: Type.Boolean(),
  /** Set while the copy holds work that the person's tree does not. */
  keptIn: text,
  why: text,
});
export type Landing = Static<typeof Landing>;

/** What one turn did, as measured. */
export const TurnReport = Type.Object({
  status: choice(["queued", "running", "succeeded", "failed", "timed_out", "cancelled"]),
  finalText: Type.String(),
  errorMessage: text,
  /** The `provider/id` that replied, or that was asked for until one has. */
  model: Type.String(),
  usageByModel: Spending,
  durationMs: Type.Number(),
  firstEventMs: number,
  /** The child was warned of its deadline or its cost before it finished. */
  hurried: Type.Optional(Type.Boolean()),
  toolCalls: Type.Number(),
  filesTouched: texts,
  runningCommand: text,
  lastCommand: text,
  /** A writer's last few commands, oldest first. */
  commands: Type.Optional(Type.Array(Command)),
  changedAfterLastCommand: Type.Optional(Type.Boolean()),
  /** How many calls were refused, blocked or declined, and the latest of them. */
  refusedCalls: number,
  refusals: Type.Optional(texts),
  changes: Type.Optional(Changes),
  /** What `changes` does not cover, and why. */
  unmeasured: text,
  landing: Type.Optional(Landing),
  declinedDialogs: texts,
  /** The latest tool calls with their arguments, oldest first. */
  activity: texts,
  /** What a running child is doing now. */
  doing: text,
  /** `doing` is a question that waits for the person. */
  needsInput: Type.Optional(Type.Boolean()),
});
export type TurnReport = Static<typeof TurnReport>;
export type LaneStatus = TurnReport["status"];

/** What was asked of a lane, and how it was set up. */
export const LaneHeading = Type.Object({
  id: Type.String(),
  goal: Type.String(),
  profile: Type.String(),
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
  handle: text,
  /** The handle of the child whose conversation this one began with. */
  startedFrom: text,
  worktree: Type.Optional(Type.Boolean()),
  /** A person set the goal, so the master has not seen it. */
  askedByPerson: Type.Optional(Type.Boolean()),
  /** A script has asked for a value that fits a schema. */
  wantsJson: Type.Optional(Type.Boolean()),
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
      "filesTouched",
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
