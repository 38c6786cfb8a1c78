import type { LaneResult } from "../../../src/contract/result.ts";
import type { Bill } from "../bill.ts";
import { STATUS_OF } from "../fates.ts";
import type { Findings } from "../findings.ts";
import { answerOf } from "../stage.ts";
import type { Lane } from "./children.ts";

/** Checks a lane's result against what its model did. */
export function checkOutcome(
  lane: Lane,
  result: LaneResult | undefined,
  wasInterrupted: boolean,
  bill: Bill,
  findings: Findings,
) {
  const name = `${lane.id} (${lane.runtime}, ${lane.kind}, ${lane.fate})`;
  if (!result) return findings.check(wasInterrupted && lane.requests === 0, `${name} has no result`);
  const { status, errorMessage, finalText, contextMode } = result;
  const wasCancelled = wasInterrupted && status === "cancelled";
  for (const each of ["lanes", lane.runtime, lane.kind, wasCancelled ? status : lane.fate]) findings.count(each);
  if (lane.writes) findings.count("writers");
  findings.check(wasCancelled || status === STATUS_OF[lane.fate], `${name} is ${status}: ${errorMessage}`);
  findings.check(wasCancelled || lane.requests > 1, `${name} never met its fate: ${errorMessage}`);
  findings.check(status !== "succeeded" || finalText === answerOf(lane.id), `${name} answered: ${finalText}`);
  findings.check(status !== "succeeded" || result.continuationHandle, `${name} cannot be continued`);
  findings.check(status !== "timed_out" || result.resumeHandle, `${name} cannot be resumed`);
  findings.check(lane.handle || contextMode === lane.kind, `${name} ran as ${contextMode}`);
  bill.checkLane(lane, result, wasCancelled);
}
