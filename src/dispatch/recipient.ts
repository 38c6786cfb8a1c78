import { emptyReport, failedLane, laneResult } from "../contract/lane-result.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Caller } from "../delegation/caller.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import type { LanePlan, Steering } from "../plan/lane-plan.ts";

/** One lane of a call, wherever it runs. */
export interface Dispatched {
  view(): LaneResult;
  /** The answer, or for a lane whose result is delivered later, its start. */
  done: Promise<LaneResult>;
  /** The ids that prove its delivery, for the message that carries its result. */
  receipts(): string[];
  /**
   * Call when the result has been passed on. Until then it counts as owed, and is delivered if the master is killed.
   * `isStored` says that it is on the disk by now.
   */
  release(isStored?: boolean): void;
}

type Owed = Pick<Dispatched, "receipts" | "release">;

export const NOT_OWED: Owed = { receipts: () => [], release: () => {} };

const started = (result: LaneResult): Dispatched => ({
  view: () => result,
  done: Promise.resolve(result),
  ...NOT_OWED,
});

/** Keeps a child's results from being delivered until it is released. */
export function owing(
  { registry, outbox, master }: Delegation,
  child: KnownChild,
  turnId: () => string | undefined,
): Owed {
  child.awaited++;
  return {
    receipts() {
      const id = turnId();
      return id === undefined ? [] : [outbox.deliveryId(child.handle, id)];
    },
    release(isStored = false) {
      const id = turnId();
      // A session that is ending may never store the caller's result.
      if (id !== undefined && (isStored || !master.ended.aborted)) registry.take(child, id);
      child.awaited--;
      registry.publish();
    },
  };
}

export function startLane(plan: LanePlan, caller: Caller, delegation: Delegation): Dispatched {
  const { child, lane } = delegation.start(plan, caller);
  if (caller.kind === "delivery") {
    delegation.registry.refresh(child);
    return started(lane.view());
  }
  // A script's next agent is often like its last.
  if (caller.kind === "script" && !caller.signal?.aborted)
    delegation.spares.expect(caller.owner, [plan.launch, plan.launch]);
  return { view: () => lane.view(), done: lane.done, ...owing(delegation, child, () => lane.turnId) };
}

export function steerLane({ steer, id, task }: Steering, { by }: Caller, { registry }: Delegation): Dispatched {
  const { turn } = registry.get(steer.handle) ?? {};
  if (!turn) throw new Error(`${steer.handle} is not running.`);
  const { finalText: _, ...live } = turn.view();
  const heading = { ...live, id, notes: ["It was still running, so this message steers that turn."] };
  if (turn.steer(task, by)) return started(laneResult(heading, emptyReport(heading.model, "running")));
  return started(failedLane({ ...heading, notes: [] }, "Its turn was being stopped, so it did not get this message."));
}
