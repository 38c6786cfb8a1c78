import type { Background } from "../background/background.ts";
import type { Config } from "../config/load.ts";
import { type Call, refusal } from "../contract/call.ts";
import { laneResult } from "../contract/lane-result.ts";
import { MAX_PANES } from "../contract/limits.ts";
import { canWrite } from "../contract/profiles.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { LaneOptions } from "../delegation/lane.ts";
import type { MasterRequest } from "../host/master.ts";
import type { LanePlan, Steering } from "../plan/lane-plan.ts";
import { planCall } from "../plan/plan-call.ts";
import type { Starter } from "../storage/journal/records.ts";
import { messageOf } from "../text/plain.ts";
import { emptyReport } from "../turn/fold.ts";
import type { Services } from "./services.ts";

/** One lane of a call, wherever it runs. */
export interface Dispatched {
  view(): LaneResult;
  /** The answer, or for a lane that goes on in the background, its start. */
  done: Promise<LaneResult>;
  /** Filled when `done` holds a pane's saved result. */
  deliveryIds?: string[];
}

export interface Caller extends LaneOptions {
  /** Whose prepared children these lanes may use. */
  owner: string;
  by: Starter;
  /** It takes the results itself, also from a pane, and queues behind whoever is in its way. */
  isScript?: boolean;
  /** What its forks repeat, when that is not the master's latest request. */
  request?: MasterRequest | undefined;
  /** Goes into each result. */
  note?: string;
}

interface Scene {
  delegation: Delegation;
  background: Background | undefined;
  config: Config;
  caller: Caller;
  /** Whether a result could still reach this caller later. */
  canDeliver: boolean;
}

const isPane = (plan: LanePlan): boolean => plan.launch.runtime === "pane";

function checkRoom(plans: LanePlan[], waits: boolean, { delegation, background, caller }: Scene): void {
  const open = background?.panes.open.map(({ handle }) => handle) ?? [];
  const opening = plans.filter(
    (plan) => isPane(plan) && (plan.origin.kind === "new" || !open.includes(plan.origin.lineage.handle)),
  );
  const faults =
    open.length + opening.length > MAX_PANES
      ? [`At most ${MAX_PANES} panes can be open. Continue or stop one of: ${open.join(", ")}.`]
      : [];
  for (const plan of waits && !caller.isScript ? plans.filter((each) => !isPane(each)) : []) {
    const obstacle = delegation.scheduler.obstacle(canWrite(plan.launch.identity.tools));
    if (obstacle)
      faults.push(`Lane "${plan.heading.id}": ${obstacle}. Wait for its result, stop it, or use background: true.`);
  }
  if (faults.length > 0) throw refusal(faults);
}

function steer({ steer: handle, task }: Steering, id: string, { delegation, background }: Scene): Dispatched {
  const lane = [...delegation.lanes].findLast((each) => each.handle === handle);
  if (!lane) throw new Error(`${handle} is not running.`);
  background?.lanes.adopt(handle);
  const heading = { ...lane.heading, id };
  const result = lane.steer(task)
    ? laneResult(
        { ...heading, notes: ["It was still running, so this message steers that turn."] },
        emptyReport(heading.model, "running"),
      )
    : laneResult(heading, {
        ...emptyReport(heading.model, "failed"),
        errorMessage: "Its turn was being stopped, so it did not get this message.",
      });
  return { view: () => result, done: Promise.resolve(result) };
}

function toPane(plan: LanePlan, background: Background, { caller, config, canDeliver, delegation }: Scene): Dispatched {
  const deliveryIds: string[] = [];
  let view = (): LaneResult => laneResult(plan.heading, emptyReport(plan.heading.model, "queued"));
  const { origin } = plan;
  const wasOpen = origin.kind !== "new" && background.panes.open.some(({ handle }) => handle === origin.lineage.handle);
  const done = background.panes.send(plan, caller.by, config.multiplexer).then(async (started) => {
    const child = background.tracker.children.get(String(started.handle));
    if (canDeliver || !child || started.status === "failed") return started;
    view = () => child.live() ?? started;
    caller.onEvent?.({ type: "doing", what: "working" });
    await background.waitFor(
      child,
      AbortSignal.any([delegation.master.ended, ...(caller.signal ? [caller.signal] : [])]),
    );
    const collected = background.deliveries.collect(child.handle, String(child.saved.state.turns.at(-1)?.turnId));
    if (caller.isScript) background.deliveries.acknowledge(collected.deliveryIds);
    else deliveryIds.push(...collected.deliveryIds);
    // A script may have more agents than there can be panes. A follow-up reopens this one.
    if (caller.isScript && !wasOpen) await background.stop(child, "");
    return collected.result ?? started;
  });
  return { view: () => view(), done, deliveryIds };
}

function waiting(plan: LanePlan, { delegation, caller }: Scene): Dispatched {
  const lane = delegation.start(plan, caller);
  if (caller.isScript && plan.origin.kind === "new" && caller.signal?.aborted === false)
    delegation.lineages.reserve(lane.handle, caller.signal);
  // A script's next agent is often like its last.
  if (caller.isScript && plan.launch.source.kind === "empty" && !caller.signal?.aborted)
    delegation.children.expect(caller.owner, [plan.launch, plan.launch]);
  const done = lane.done.then((result) => {
    delegation.ledger.book(result);
    return result;
  });
  return { view: () => lane.view(), done };
}

/** Plans a call and starts each lane where it belongs. Throws, having started nothing, if the call has a fault. */
export async function dispatch(services: Services, call: Call, caller: Caller): Promise<Dispatched[]> {
  const delegation = await services.delegation();
  const config = await delegation.readConfig().catch((error: unknown) => {
    throw new Error(`Nothing was started, because the configuration is wrong. ${messageOf(error)}`);
  });
  // Print and JSON mode end with the master's answer.
  const canDeliver = services.master.ctx.hasUI && !caller.isScript;
  const notes = caller.note ? [caller.note] : [];
  if (call.runtime === "pane" || (call.background && canDeliver))
    await services.openBackground().catch((error: unknown) => {
      if (call.runtime === "pane") throw new Error(`No pane was opened: ${messageOf(error)}`);
      notes.push(`It ran while you waited, because background results cannot be kept: ${messageOf(error)}`);
    });

  const { background } = services;
  const scene = { delegation, background, config, caller, canDeliver };
  const detach = call.background && canDeliver ? background : undefined;
  const planned = planCall(call, delegation.planning(config, caller.request));
  const plans = planned.filter((plan) => "launch" in plan);
  if (caller.isScript && plans.length < planned.length) throw new Error("That child is still running.");
  checkRoom(plans, !detach, scene);
  if (!caller.isScript)
    delegation.children.keepOnly(
      caller.owner,
      plans.map(({ launch }) => launch),
    );
  return planned.map((plan, at) => {
    if ("steer" in plan) return steer(plan, String(call.agents[at]?.id), scene);
    plan.heading.notes.push(...notes);
    if (isPane(plan) && background) return toPane(plan, background, scene);
    if (!detach) return waiting(plan, scene);
    const started = detach.lanes.start(plan, caller.by);
    return { view: () => started, done: Promise.resolve(started) };
  });
}
