import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { MAX_LANES, TURN_SECONDS } from "./limits.ts";
import { CONTEXT_MODES, RUNTIMES, THINKING_LEVELS, TOOL_PRESETS } from "./profiles.ts";

export const DELEGATE_TOOL = "dede_delegate";
export const AGENTS_TOOL = "dede_agents";
export const WORKFLOW_TOOL = "dede_workflow";
export const ROUTER_FLAG = "dede-router";

const text = (description: string) => Type.Optional(Type.String({ description }));
const flag = (description: string) => Type.Optional(Type.Boolean({ description }));
const seconds = Type.Optional(Type.Integer({ minimum: TURN_SECONDS.min, maximum: TURN_SECONDS.max }));

// Models write fields in schema order. The goal comes last, so that a child can start while it is being written.
const laneFields = {
  id: Type.String(),
  profile: text("scout, reviewer, worker (writes) or custom (default)"),
  contextMode: Type.Optional(choice(CONTEXT_MODES, "fork rereads this conversation at every step")),
  continueFrom: text("Handle: give that child a related task"),
  resume: text("Handle of a timed-out child; alone in its call"),
  startFrom: text("Any ended child's handle: go on from a copy; model and profile may change"),
  worktree: flag("Write in a private copy, merged on success. For parallel writers"),
  model: text("provider/id"),
  thinking: Type.Optional(choice(THINKING_LEVELS)),
  toolPreset: Type.Optional(choice(TOOL_PRESETS)),
  tools: Type.Optional(Type.Array(Type.String())),
  // Type.Record would emit patternProperties, which some providers reject.
  env: Type.Optional(Type.Unsafe<Record<string, string>>({ type: "object", additionalProperties: { type: "string" } })),
  timeoutSeconds: seconds,
  systemPrompt: Type.Optional(Type.String()),
  goal: Type.String({ description: "One outcome, its scope, the evidence to return, when to stop" }),
};

const callFields = {
  runtime: Type.Optional(choice(RUNTIMES, "pane: a terminal the user can join")),
  background: flag("Return now; results arrive later"),
  objective: Type.String(),
  sharedContext: text("Facts that every lane needs"),
  timeoutSeconds: seconds,
};

const laneCount = { minItems: 1, maxItems: MAX_LANES };
const RoutedLane = Type.Object({ ...laneFields, duty: text("One line: what this specialist owns") });

export const CallSchema = Type.Object({ ...callFields, agents: Type.Array(Type.Object(laneFields), laneCount) });
export const RoutedCallSchema = Type.Object({ ...callFields, agents: Type.Array(RoutedLane, laneCount) });

export interface LaneRequest extends Static<typeof RoutedLane> {
  /** Only a script sets it. */
  wantsJson?: boolean;
}

/** What a model, a person or a script asks for. */
export interface Call extends Partial<Omit<Static<typeof RoutedCallSchema>, "agents">> {
  agents: LaneRequest[];
  /** What repair could not mend. It travels past Pi's own validation, so that one error can name everything. */
  faults?: string[];
}

export const HANDLE_FIELDS = ["continueFrom", "resume", "startFrom"] as const;
