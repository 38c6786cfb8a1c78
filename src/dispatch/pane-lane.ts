import { once } from "node:events";
import type { Background } from "../background/background.ts";
import type { Config } from "../config/load.ts";
import { emptyReport, failedLane, laneResult } from "../contract/lane-result.ts";
import { TURN_SECONDS } from "../contract/limits.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Caller } from "../delegation/caller.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import { patienceMs, stopwatch } from "../delegation/pane-deadline.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { type Dispatched, NOT_OWED, owing } from "./recipient.ts";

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
    turnId = child.saved.lastTurn?.turnId;
    result = child.resultOf() ?? result;
    deliveries.collect(result, `${turnId}`);
    // A script may have more agents than there can be panes. A follow-up reopens this one.
    if (caller.kind === "script" && !wasOpen) await delegation.registry.stop(child, "");
    return result;
  }
  const owed = caller.kind === "delivery" ? NOT_OWED : owing(delegation, child, () => turnId);
  return { view: () => (turnId === undefined && child.live()) || result, done: run(), ...owed };
}
