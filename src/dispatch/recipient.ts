import { once } from "node:events";
import type { Background } from "../background/background.ts";
import type { Config } from "../config/load.ts";
import { emptyReport, failedLane, laneResult } from "../contract/lane-result.ts";
import { TURN_SECONDS } from "../contract/limits.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import type { Caller } from "../delegation/lane.ts";
import { patienceMs, stopwatch } from "../delegation/pane-deadline.ts";
import type { LanePlan, Steering } from "../plan/lane-plan.ts";

/** One lane of a call, wherever it runs. */
export interface Dispatched {
  view(): LaneResult;
  /** The answer, or for a lane whose result is delivered later, its start. */
  done: Promise<LaneResult>;
  /**
   * Call when the result has been passed on. Until then it counts as owed, and is delivered if the master is killed.
   * `isStored` says that it is on the disk by now. Gives the ids that prove its delivery.
   */
  release(isStored?: boolean): string[];
}

const started = (result: LaneResult): Dispatched => ({
  view: () => result,
  done: Promise.resolve(result),
  release: () => [],
});

function releasing(
  { registry, outbox, master }: Delegation,
  child: KnownChild,
  turnId: () => string | undefined,
): Dispatched["release"] {
  child.awaited++;
  return (isStored = false) => {
    const id = turnId();
    // A session that is ending may never store the caller's result.
    if (id !== undefined && (isStored || !master.ended.aborted)) registry.take(child, id);
    child.awaited--;
    registry.publish();
    return id === undefined ? [] : [outbox.deliveryId(child.handle, id)];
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
  return { view: () => lane.view(), done: lane.done, release: releasing(delegation, child, () => lane.turnId) };
}

export function steerLane({ steer, id, task }: Steering, { by }: Caller, { registry }: Delegation): Dispatched {
  const { turn } = registry.get(steer.handle) ?? {};
  if (!turn) throw new Error(`${steer.handle} is not running.`);
  const { finalText: _, ...live } = turn.view();
  const heading = { ...live, id, notes: ["It was still running, so this message steers that turn."] };
  if (turn.steer(task, by)) return started(laneResult(heading, emptyReport(heading.model, "running")));
  return started(failedLane({ ...heading, notes: [] }, "Its turn was being stopped, so it did not get this message."));
}

/** Stops the pane if the caller cancels. False if it is still busy after `ms`. */
async function paneAnswer(child: KnownChild, caller: Caller, delegation: Delegation, ms: number): Promise<boolean> {
  const { master, registry } = delegation;
  const signal = AbortSignal.any([master.ended, ...(caller.signal ? [caller.signal] : [])]);
  const elapsedMs = stopwatch();
  // The watch on a pane does not keep print mode alive.
  const keepAlive = setInterval(() => {}, ms);
  let told: string | undefined;
  try {
    while (child.isBusy) {
      if (elapsedMs() > ms) return false;
      const { question } = child.saved.state;
      if (question !== undefined && question !== told)
        master.tell(`A pane asks: ${question}\nAnswer it there: ${child.record?.attachCommand}`);
      told = question;
      caller.onEvent?.({ type: "doing", what: "working" });
      await once(registry.events, "change", { signal });
    }
  } catch {
    await registry.stop(child, "The call was cancelled.");
  } finally {
    clearInterval(keepAlive);
  }
  return true;
}

export function startPane(
  plan: LanePlan,
  caller: Caller,
  delegation: Delegation,
  { panes, deliveries }: Background,
  config: Config,
): Dispatched {
  const { child, enrolment } = delegation.enrol(plan, caller);
  const wasOpen = child.liveness !== "dead";
  // Nobody may be kept waiting for ever.
  if (caller.kind !== "delivery") plan.heading.timeoutSeconds ??= TURN_SECONDS.max;
  const ms = patienceMs(plan.heading, child.isBusy);
  let result = laneResult(plan.heading, emptyReport(plan.heading.model, "queued"));
  let turnId: string | undefined;

  async function run(): Promise<LaneResult> {
    result = await panes.send(plan, child, enrolment, caller.by, config.multiplexer);
    if (caller.kind === "delivery" || result.status === "failed") return result;
    if (!(await paneAnswer(child, caller, delegation, ms))) {
      const cause = `It gave up after waiting ${ms / 1000} s for the pane to end its turn. That result will come later.`;
      return child.present(failedLane(plan.heading, cause));
    }
    turnId = child.saved.state.turns.at(-1)?.turnId;
    result = child.resultOf() ?? result;
    deliveries.collect(result, `${turnId}`);
    // A script may have more agents than there can be panes. A follow-up reopens this one.
    if (caller.kind === "script" && !wasOpen) await delegation.registry.stop(child, "");
    return result;
  }
  const release = caller.kind === "delivery" ? () => [] : releasing(delegation, child, () => turnId);
  return { view: () => (turnId === undefined && child.live()) || result, done: run(), release };
}
