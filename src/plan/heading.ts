import type { Call, LaneRequest } from "../contract/call.ts";
import { TURN_SECONDS } from "../contract/limits.ts";
import type { Runtime } from "../contract/profiles.ts";
import type { LaneHeading } from "../contract/result.ts";
import type { Launch } from "./lane-plan.ts";

/** A person may be working in a pane, so it has a deadline only when the call gives one. */
export function turnSeconds(
  lane: LaneRequest,
  call: Call,
  runtime: Runtime,
  configured: number | undefined,
): number | undefined {
  const usual = runtime === "pane" ? undefined : (configured ?? TURN_SECONDS.usual);
  return lane.timeoutSeconds ?? call.timeoutSeconds ?? usual;
}

export function headingOf(
  { id, goal, duty, wantsJson }: LaneRequest,
  { runtime, identity }: Launch,
  timeoutSeconds: number | undefined,
  notes: string[],
): LaneHeading {
  const { profile, model, thinking, tools, pin, worktree } = identity;
  return {
    id,
    goal,
    profile,
    runtime,
    model,
    thinking,
    tools,
    notes,
    sessionId: "",
    continuationIndex: 0,
    contextMode: pin ? "fork" : "isolated",
    ...(pin && { inheritedTokens: pin.tokens }),
    ...(timeoutSeconds && { timeoutSeconds }),
    ...(duty && { duty }),
    ...(wantsJson && { wantsJson }),
    ...(worktree && { worktree }),
  };
}
