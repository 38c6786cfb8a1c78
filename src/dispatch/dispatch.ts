import { existsSync } from "node:fs";
import type { Background } from "../background/background.ts";
import { checkCanMerge, findRepository } from "../changes/repository.ts";
import type { Config } from "../config/load.ts";
import { findProfile } from "../config/profile.ts";
import type { Call } from "../contract/call.ts";
import { sharesTree } from "../contract/identity.ts";
import { MAX_PANES } from "../contract/limits.ts";
import { DEFAULT_PROFILE } from "../contract/profiles.ts";
import { type CallFault, Refusal } from "../contract/refusal.ts";
import type { Caller } from "../delegation/caller.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { pendingTools } from "../host/extensions.ts";
import type { Master, MasterRequest } from "../host/master.ts";
import type { LanePlan, Steering } from "../plan/lane-plan.ts";
import { planCall } from "../plan/plan-call.ts";
import { messageOf } from "../text/plain.ts";
import { startPane } from "./pane-lane.ts";
import { type Dispatched, startLane, steerLane } from "./recipient.ts";
import type { Services } from "./services.ts";

export interface Request extends Omit<Caller, "kind"> {
  /** A call's lanes become deliveries if it asks for the background, or for panes. */
  kind: "call" | "script";
  /** What its forks repeat. */
  origin: MasterRequest | undefined;
}

const isPane = (plan: LanePlan): boolean => plan.launch.runtime === "pane";
const lanesOf = (planned: (LanePlan | Steering)[]): LanePlan[] => planned.filter((plan) => "launch" in plan);

/** Print and JSON mode end with the master's answer, so nothing can be delivered after it. */
function callerFor(request: Request, isLater: boolean, { ctx }: Master): Caller {
  const { by, owner } = request;
  return isLater && request.kind === "call" && ctx.hasUI ? { kind: "delivery", by, owner, isDetached: true } : request;
}

function checkRoom(
  planned: (LanePlan | Steering)[],
  caller: Caller,
  { scheduler, ledger }: Delegation,
  background: Background | undefined,
): void {
  const plans = lanesOf(planned);
  const open = background?.panes.open.map(({ handle }) => handle) ?? [];
  const opening = plans.filter(
    (plan) => isPane(plan) && !(plan.origin.kind === "later turn" && open.includes(plan.origin.of.handle)),
  );
  const exhausted = plans.length > 0 && ledger.exhausted();
  const faults: CallFault[] = exhausted ? [{ why: exhausted }] : [];
  if (open.length + opening.length > MAX_PANES)
    faults.push({ why: `At most ${MAX_PANES} panes can be open. Continue or stop one of: ${open.join(", ")}.` });
  if (caller.kind === "script" && plans.length < planned.length) faults.push({ why: "That child is still running." });
  for (const plan of caller.kind === "call" ? plans.filter((each) => !isPane(each)) : []) {
    const obstacle = scheduler.obstacle(sharesTree(plan.launch.identity));
    if (obstacle)
      faults.push({
        lane: plan.heading.id,
        why: `${obstacle}. Wait for its result, stop it, or use background: true.`,
      });
  }
  if (faults.length > 0) throw new Refusal(faults);
}

/** A lane that asked for a private copy never falls back to the person's tree. */
async function checkCopies(plans: LanePlan[], { cwd }: Master): Promise<void> {
  try {
    await Promise.all([findRepository(cwd), checkCanMerge()]);
  } catch (error) {
    const why = `it cannot have a worktree, because ${messageOf(error)}.`;
    throw new Refusal(plans.flatMap(({ heading }) => (heading.worktree ? { lane: heading.id, why } : [])));
  }
}

function grantsTools({ agents }: Call, config: Config): boolean {
  return agents.some((lane) => lane.startFrom ?? findProfile(config, lane.profile ?? DEFAULT_PROFILE)?.grants.length);
}

/** Plans a call and starts each lane where it belongs. Throws, having started nothing, if the call has a fault. */
export async function dispatch(services: Services, call: Call, request: Request): Promise<Dispatched[]> {
  const { master } = services;
  if (!existsSync(master.cwd))
    throw new Error(`Nothing was started, because the project's folder ${master.cwd} no longer exists.`);
  const delegation = await services.delegation();
  const config = await delegation.readConfig().catch((error: unknown) => {
    throw new Error(`Nothing was started, because the configuration is wrong. ${messageOf(error)}`);
  });
  if (grantsTools(call, config)) await pendingTools(master.pi);
  const plan = (): (LanePlan | Steering)[] =>
    planCall(call, { ...delegation.planning(config, request.origin), readersInProcess: request.kind === "script" });
  let planned = plan();
  const hasPane = lanesOf(planned).some(isPane);
  const hasCopy = lanesOf(planned).some(({ heading }) => heading.worktree);
  const notes: string[] = [];
  if (hasCopy) await checkCopies(lanesOf(planned), master);
  const needsBackground = hasPane || (call.background === true && master.ctx.hasUI);
  if (needsBackground)
    await services.openBackground().catch((error: unknown) => {
      if (hasPane) throw new Error(`No pane was opened: ${messageOf(error)}`);
      notes.push(`It ran while you waited, because background results cannot be kept: ${messageOf(error)}`);
    });
  // Another call may have taken a handle meanwhile. From here to the last start there is no wait.
  if (hasCopy || needsBackground) planned = plan();

  const { background } = services;
  const caller = callerFor(request, call.background === true && background !== undefined, master);
  checkRoom(planned, caller, delegation, background);
  delegation.outbox.own();
  return planned.map((each) => {
    if ("steer" in each) return steerLane(each, caller, delegation);
    each.heading.notes.push(...notes);
    if (request.by === "person") each.heading.askedByPerson = true;
    if (!isPane(each) || !background) return startLane(each, caller, delegation);
    return startPane(each, callerFor(request, true, master), delegation, background, config);
  });
}
