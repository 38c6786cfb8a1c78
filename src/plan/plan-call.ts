import { type Call, type LaneRequest, refusal } from "../contract/call.ts";
import { canWrite } from "../contract/profiles.ts";
import { checkRuntime } from "./check-runtime.ts";
import { checkPower } from "./choose-tools.ts";
import type { Fault, LanePlan, Planning, Steering } from "./lane-plan.ts";
import { planLaterTurn } from "./later-turn.ts";
import { planNewLane } from "./new-lane.ts";

export function planLane(
  lane: LaneRequest,
  call: Call,
  planning: Planning,
  fault: Fault,
): LanePlan | Steering | undefined {
  const plan = (lane.continueFrom || lane.resume ? planLaterTurn : planNewLane)(lane, call, planning, fault);
  if (plan && "launch" in plan) {
    checkPower(plan.launch.identity.tools, planning.master, fault);
    checkRuntime(plan.launch, planning.master, fault);
  }
  return plan;
}

/** A goal without its lane's id. An id that is also a word of the goal, as `auth` in "trace auth", does distinguish it. */
function essenceOf({ id, goal }: LaneRequest): string {
  const label = new RegExp(`(^|(?<=\\b(lane|agent|child|you are|as) ))${id}(?![\\w-])|\\[${id}\\]|\\(${id}\\)`, "g");
  return goal.toLowerCase().replace(/\s+/g, " ").replace(label, "").replace(/\s/g, "");
}

function repeated<Item>(items: Item[], keyOf: (item: Item) => string | undefined): Item[] {
  const keys = items.map(keyOf);
  return items.filter((_, at) => keys[at] && keys.indexOf(keys[at]) !== keys.lastIndexOf(keys[at]));
}

/** Plans every lane, or throws one error with every fault. It takes and starts nothing. */
export function planCall(call: Call, planning: Planning): (LanePlan | Steering)[] {
  const faults = [...(call.faults ?? [])];
  const lanes = call.agents.map((lane) => {
    const plan = planLane(lane, call, planning, (why) => void faults.push(`Lane "${lane.id}": ${why}`));
    return { lane, plan, identity: plan && ("launch" in plan ? plan.launch.identity : plan.identity) };
  });
  const check = (offenders: typeof lanes, why: string): void => {
    if (offenders.length > 1) faults.push(`Lanes ${offenders.map(({ lane }) => `"${lane.id}"`).join(" and ")} ${why}`);
  };
  check(
    repeated(lanes, ({ lane }) => lane.id),
    "have the same id.",
  );
  check(
    repeated(lanes, ({ lane }) => lane.continueFrom ?? lane.resume),
    "name the same handle.",
  );
  check(
    repeated(
      lanes,
      ({ lane, identity }) =>
        lane.goal && [identity?.profile ?? lane.profile, identity?.model ?? lane.model, essenceOf(lane)].join("\n"),
    ),
    "are clones: the same profile, model and goal. Give each its own question, or keep one.",
  );
  check(
    lanes.filter(({ identity }) => canWrite(identity?.tools ?? [])),
    "can both write (bash, edit or write). A call takes one writer.",
  );
  if (faults.length > 0) throw refusal(faults);
  return lanes.flatMap(({ plan }) => plan ?? []);
}
