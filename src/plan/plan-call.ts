import { type Call, HANDLE_FIELDS, type LaneRequest } from "../contract/call.ts";
import { type Identity, sharesTree } from "../contract/identity.ts";
import { type CallFault, Refusal } from "../contract/refusal.ts";
import { checkPower } from "./choose-tools.ts";
import type { EarlierChild, Fault, LanePlan, Planning, Steering } from "./lane-plan.ts";
import { planLaterTurn } from "./later-turn.ts";
import { planNewLane } from "./new-lane.ts";
import { planStartFrom } from "./start-from.ts";

export function planLane(
  lane: LaneRequest,
  call: Call,
  planning: Planning,
  fault: Fault,
): LanePlan | Steering | undefined {
  const [field, other] = HANDLE_FIELDS.filter((name) => lane[name]);
  if (other) return fault(`give ${field} or ${other}, not both.`);
  const earlier = field && planning.find(`${lane[field]}`);
  if (earlier && "why" in earlier) return fault(earlier.why);
  const planFrom = field === "startFrom" ? planStartFrom : planLaterTurn;
  const plan = earlier ? planFrom(lane, earlier, call, planning, fault) : planNewLane(lane, call, planning, fault);
  if (plan && "launch" in plan) checkPower(plan.launch.identity, planning.master, fault);
  return plan;
}

interface Planned {
  lane: LaneRequest;
  identity?: Identity;
  /** The child whose turn it is, unless that is a new one. */
  child?: EarlierChild;
}

function describe(lane: LaneRequest, plan: LanePlan | Steering | undefined): Planned {
  if (!plan) return { lane };
  if ("steer" in plan) return { lane, child: plan.steer, identity: plan.steer.record.identity };
  return { lane, identity: plan.launch.identity, ...(plan.origin.kind === "later turn" && { child: plan.origin.of }) };
}

/** A goal without its lane's id. An id that is also a word of the goal, as `auth` in "trace auth", does distinguish it. */
function essenceOf({ id, goal }: LaneRequest): string {
  const label = new RegExp(`(^|(?<=\\b(lane|agent|child|you are|as) ))${id}(?![\\w-])|\\[${id}\\]|\\(${id}\\)`, "g");
  return goal.toLowerCase().replace(/\s+/g, " ").replace(label, "").replace(/\s/g, "");
}

function cloneKey({ lane, identity }: Planned): string {
  const origin = HANDLE_FIELDS.map((field) => lane[field]);
  return (
    lane.goal && [identity?.profile ?? lane.profile, identity?.model ?? lane.model, origin, essenceOf(lane)].join("\n")
  );
}

function repeated(lanes: Planned[], keyOf: (lane: Planned) => string | undefined): Planned[] {
  const keys = lanes.map(keyOf);
  return lanes.filter((_, at) => keys[at] && keys.indexOf(keys[at]) !== keys.lastIndexOf(keys[at]));
}

function faultsBetween(lanes: Planned[]): CallFault[] {
  const checks: [offenders: Planned[], why: string][] = [
    [repeated(lanes, ({ lane }) => lane.id), "have the same id."],
    [repeated(lanes, ({ lane, child }) => child?.handle ?? lane.continueFrom ?? lane.resume), "name the same handle."],
    [
      repeated(lanes, cloneKey),
      "are clones: the same profile, model and goal. Give each its own question, or keep one.",
    ],
    [
      lanes.filter(({ identity }) => identity && sharesTree(identity)),
      "can both write in the user's tree. A call takes one writer there: give the others worktree: true.",
    ],
  ];
  return checks.flatMap(([offenders, why]) =>
    offenders.length > 1 ? { why: `Lanes ${offenders.map(({ lane }) => `"${lane.id}"`).join(" and ")} ${why}` } : [],
  );
}

/** Plans every lane, or throws one refusal with every fault. It takes and starts nothing. */
export function planCall(call: Call, planning: Planning): (LanePlan | Steering)[] {
  const faults: CallFault[] = (call.faults ?? []).map((why) => ({ why, isMalformed: true }));
  const plans = call.agents.map((lane) =>
    planLane(lane, call, planning, (why) => void faults.push({ lane: lane.id, why })),
  );
  faults.push(...faultsBetween(call.agents.map((lane, at) => describe(lane, plans[at]))));
  if (faults.length > 0) throw new Refusal(faults);
  return plans.filter((plan) => plan !== undefined);
}
