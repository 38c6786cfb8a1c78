import type { HandleField } from "../plan/lane-plan.ts";
import type { LaneHeading, LaneResult, TurnReport } from "./result.ts";
import { promptTokens, sumUsage } from "./usage.ts";

export function laneResult(heading: LaneHeading, report: TurnReport): LaneResult {
  const usage = sumUsage(Object.values(report.usageByModel));
  return {
    ...heading,
    ...report,
    usage,
    ...(promptTokens(usage) > 0 && { cacheReadRatio: usage.cacheRead / promptTokens(usage) }),
  };
}

/** Adds a handle that a later call can use. */
export function withOffer(result: LaneResult, { field, handle }: { field: HandleField; handle: string }): LaneResult {
  return { ...result, [field === "resume" ? "resumeHandle" : "continuationHandle"]: handle };
}
