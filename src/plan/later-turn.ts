import { isDeepStrictEqual } from "node:util";
import { configured, findProfile } from "../config/profile.ts";
import type { Call, LaneRequest } from "../contract/call.ts";
import { splitModel, writes } from "../contract/identity.ts";
import { RESUME_SECONDS } from "../contract/limits.ts";
import { readSession } from "../storage/sessions/session-file.ts";
import { messageOf } from "../text/plain.ts";
import { chooseSettings } from "./choose-arguments.ts";
import { supportedThinking, withoutLevel } from "./choose-model.ts";
import { chooseProfile } from "./choose-profile.ts";
import { chooseLaunch } from "./choose-runtime.ts";
import { chooseTools } from "./choose-tools.ts";
import { headingOf, turnSeconds } from "./heading.ts";
import type { EarlierChild, Fault, LanePlan, Planning, Steering } from "./lane-plan.ts";
import { laterTask, type Past, startFromTask } from "./task.ts";
import { pastOf } from "./unheard.ts";

const ignore: Fault = () => undefined;

/** Models like to repeat what they wrote the first time, and that is no change. */
function checkUnchanged(lane: LaneRequest, earlier: EarlierChild, { master, config }: Planning, fault: Fault): void {
  const { identity } = earlier.record;
  const { profile, model, thinking, tools, env, systemPrompt, pin, worktree = false } = identity;
  const named = withoutLevel(lane.model ?? "", master);
  const isNamed = (name = ""): boolean => name.toLowerCase() === named.model.toLowerCase();
  const isLevel = (level = thinking): boolean => supportedThinking(level, model, master) === thinking;
  const isSame = {
    profile: () => (chooseProfile(`${lane.profile}`, config, ignore)?.name ?? lane.profile) === profile,
    // Its last result may have given a dated or routed name.
    model: () =>
      ([model, splitModel(model).id].some(isNamed) || isNamed(earlier.lastTurn()?.model)) && isLevel(named.thinking),
    thinking: () => isLevel(lane.thinking),
    contextMode: () => lane.contextMode === "auto" || lane.contextMode === (pin ? "fork" : "isolated"),
    systemPrompt: () => lane.systemPrompt === systemPrompt,
    env: () => Object.entries(lane.env ?? {}).every(([name, value]) => env[name] === value),
    worktree: () => lane.worktree === worktree || !writes(identity),
    tools: () => {
      const today = findProfile(config, profile);
      return isDeepStrictEqual(today ? chooseTools(lane, today, master, ignore).tools : lane.tools, tools);
    },
    toolPreset: (): boolean => lane.toolPreset === "custom" || isSame.tools(),
  };
  const changed = (Object.keys(isSame) as (keyof typeof isSame)[]).filter((field) => field in lane && !isSame[field]());
  if (changed.length > 0)
    fault(
      `${changed.join(", ")} cannot change: this child is a ${profile} on ${model}. Leave that out, or use startFrom.`,
    );
}

/** Plans a lane with `continueFrom` or `resume`. */
export function planLaterTurn(
  lane: LaneRequest,
  earlier: EarlierChild,
  call: Call,
  planning: Planning,
  fault: Fault,
): LanePlan | Steering | undefined {
  const { handle, record, state, offer } = earlier;
  const field = lane.resume ? "resume" : "continueFrom";
  const task = laterTask(field, call, lane);
  if (lane.resume && call.agents.length > 1) fault("a resume must be the only agent in its call.");
  if (state === "running") return fault(`the handle ${handle} is busy in another call.`);
  if (state === "idle" && !offer)
    return fault(`the handle ${handle} ${earlier.whyEnded}. To go on from its conversation, put it in startFrom.`);
  checkUnchanged(lane, earlier, planning, fault);
  if (state === "steerable")
    return lane.resume
      ? fault(`${handle} is still running. Steer it with continueFrom.`)
      : { steer: earlier, id: lane.id, task };
  if (offer && offer.field !== field)
    return fault(
      `${handle} ${offer.field === "resume" ? "timed out" : "finished"}, so it goes in ${offer.field}, not ${field}.`,
    );
  let past: Past;
  try {
    past = pastOf(earlier, readSession(record.session), planning);
  } catch (error) {
    return fault(`${handle} cannot go on: ${messageOf(error)}.`);
  }
  if (call.runtime === "pane" && state !== "pane")
    return fault(`${handle} is not a pane. To move it to one, use startFrom.`);

  const { identity } = record;
  const profile = findProfile(planning.config, identity.profile) ?? configured(planning.config, identity.profile);
  const settings = offer?.settings ?? chooseSettings(identity, profile, planning.master, fault);
  const runtime = state === "pane" ? "pane" : (call.runtime ?? record.runtime);
  const { launch, notes } = chooseLaunch(runtime, identity, settings, planning, fault);
  const timeoutSeconds = lane.resume
    ? (lane.timeoutSeconds ?? call.timeoutSeconds ?? RESUME_SECONDS.usual)
    : turnSeconds(lane, call, runtime, profile.timeoutSeconds);
  if (lane.resume && Number(timeoutSeconds) > RESUME_SECONDS.max)
    fault(
      `a resume takes ${RESUME_SECONDS.min} to ${RESUME_SECONDS.max} seconds, not ${timeoutSeconds}. For longer, use startFrom.`,
    );
  const continuationIndex = earlier.continuationIndex + (lane.resume ? 0 : 1);
  const heading = { ...headingOf(lane, launch, timeoutSeconds, notes), continuationIndex };
  // A pane can be continued even if it was stopped before it had read its task.
  const hasMissedTask = state === "pane" && past.unheard.length > 0;
  const whole = hasMissedTask ? startFromTask(identity, past, { ...call, runtime }, lane) : task;
  return { origin: { kind: "later turn", of: earlier }, launch, task: whole, heading };
}
