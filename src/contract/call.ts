import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { MAX_LANES, TURN_SECONDS } from "./limits.ts";
import { CONTEXT_MODES, PROFILE_NAMES, RUNTIMES, THINKING_LEVELS, TOOL_NAMES, TOOL_PRESETS } from "./profiles.ts";

export const DELEGATE_TOOL = "dede_delegate";
export const AGENTS_TOOL = "dede_agents";
export const WORKFLOW_TOOL = "dede_workflow";
export const ROUTER_FLAG = "dede-router";

const text = (description: string) => Type.Optional(Type.String({ description }));
const seconds = Type.Optional(Type.Integer({ minimum: TURN_SECONDS.min, maximum: TURN_SECONDS.max }));

// Models write fields in schema order. The goal comes last, so that a child can start while it is being written.
const laneFields = {
  id: Type.String(),
  profile: Type.Optional(choice(PROFILE_NAMES, "Only worker can write. Default custom")),
  contextMode: Type.Optional(choice(CONTEXT_MODES, "fork sees this conversation; isolated is clean. Default auto")),
  continueFrom: text("Handle: give that child a related task"),
  resume: text("Handle of a timed-out child; must be the only agent"),
  model: text("provider/id"),
  thinking: Type.Optional(choice(THINKING_LEVELS)),
  toolPreset: Type.Optional(choice(TOOL_PRESETS)),
  tools: Type.Optional(Type.Array(choice(TOOL_NAMES))),
  // Type.Record would emit patternProperties, which some providers reject.
  env: Type.Optional(Type.Unsafe<Record<string, string>>({ type: "object", additionalProperties: { type: "string" } })),
  timeoutSeconds: seconds,
  systemPrompt: Type.Optional(Type.String()),
  goal: Type.String({ description: "One outcome, its scope, the evidence to return, constraints, when to stop" }),
};

const callFields = {
  runtime: Type.Optional(choice(RUNTIMES, "pane: a terminal the user can watch and type in")),
  background: Type.Optional(Type.Boolean({ description: "Return now; results arrive later, so do not poll" })),
  objective: Type.String(),
  sharedContext: text("Facts that every lane needs"),
  timeoutSeconds: seconds,
};

const laneCount = { minItems: 1, maxItems: MAX_LANES };
const RoutedLane = Type.Object({ ...laneFields, duty: text("One line: what this specialist owns") });

export const CallSchema = Type.Object({ ...callFields, agents: Type.Array(Type.Object(laneFields), laneCount) });
export const RoutedCallSchema = Type.Object({ ...callFields, agents: Type.Array(RoutedLane, laneCount) });

export type LaneRequest = Static<typeof RoutedLane>;

/** `faults` carries what repair could not mend past Pi's own validation, so that one error can name everything. */
export type Call = Static<typeof RoutedCallSchema> & { faults?: string[] };

const EXAMPLE = `{"objective":"Decide whether the retry change is safe","agents":[{"id":"callers","profile":"scout","goal":"List each caller of retry() under src/ with path:line, then stop."}]}`;
const FAULTS_SHOWN = 30;

export function refusal(faults: readonly string[]): Error {
  const distinct = [...new Set(faults)];
  const lines = distinct.slice(0, FAULTS_SHOWN).map((fault) => `- ${fault}`);
  if (distinct.length > FAULTS_SHOWN) lines.push(`- and ${distinct.length - FAULTS_SHOWN} more`);
  return new Error(["Nothing was started. Fix these and call again:", ...lines, `A valid call: ${EXAMPLE}`].join("\n"));
}
