import { isDeepStrictEqual } from "node:util";
import type { Call, LaneRequest } from "../contract/call.ts";
import { splitModel } from "../contract/identity.ts";
import { RESUME_SECONDS } from "../contract/limits.ts";
import { PROFILES } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { sessionFileFault } from "../storage/sessions/session-file.ts";
import { supportedThinking } from "./choose-model.ts";
import { chooseTools } from "./choose-tools.ts";
import { headingOf, turnSeconds } from "./heading.ts";
import type { Fault, HandleField, LanePlan, Launch, Lineage, Planning, Steering } from "./lane-plan.ts";
import { taskOf } from "./task.ts";

/** Models like to repeat what they wrote the first time, and that is no change. */
function checkUnchanged(
  lane: LaneRequest,
  { identity, repliedAs = "" }: Pick<Lineage, "identity" | "repliedAs">,
  master: Master,
  fault: Fault,
): void {
  const { profile, model, thinking, tools, env, systemPrompt, pin } = identity;
  const isSame = {
    profile: () => lane.profile === profile,
    model: () =>
      [model, splitModel(model).id, repliedAs].some((name) => name.toLowerCase() === lane.model?.toLowerCase()),
    thinking: () => supportedThinking(lane.thinking ?? PROFILES[profile].thinking, model, master) === thinking,
    contextMode: () => lane.contextMode === "auto" || lane.contextMode === (pin ? "fork" : "isolated"),
    systemPrompt: () => lane.systemPrompt === systemPrompt,
    env: () => Object.entries(lane.env ?? {}).every(([name, value]) => env[name] === value),
    tools: () =>
      isDeepStrictEqual(
        chooseTools(lane, profile, master, () => undefined),
        tools,
      ),
    toolPreset: () => lane.toolPreset === "custom" || isSame.tools(),
  };
  const changed = (Object.keys(isSame) as (keyof typeof isSame)[]).filter((field) => field in lane && !isSame[field]());
  if (changed.length > 0)
    fault(
      `${changed.join(", ")} cannot change: this child is a ${profile} on ${model}. Leave that out, or start a new child.`,
    );
}

/** Plans a lane that names a handle. */
export function planLaterTurn(
  lane: LaneRequest,
  call: Call,
  planning: Planning,
  fault: Fault,
): LanePlan | Steering | undefined {
  const field: HandleField = lane.resume ? "resume" : "continueFrom";
  const handle = String(lane[field]);
  const kind = lane.resume ? "resumed" : "continued";
  const task = taskOf(kind, call, lane);
  if (lane.resume && lane.continueFrom) return fault("give continueFrom or resume, not both.");
  if (lane.resume && call.agents.length > 1) fault("a resume must be the only agent in its call.");
  const found = planning.find(handle);
  if (found.kind === "refused") return fault(found.why);
  checkUnchanged(lane, found.kind === "idle" ? found.lineage : found, planning.master, fault);
  if (found.kind === "running")
    return lane.resume
      ? fault(`${handle} is still running. Steer it with continueFrom.`)
      : { steer: handle, identity: found.identity, task };

  const { lineage, takes } = found;
  if (takes !== field && takes !== "either")
    return fault(`${handle} ${takes === "resume" ? "timed out" : "finished"}, so it goes in ${takes}, not ${field}.`);
  const unreadable = sessionFileFault(lineage.session);
  if (unreadable) return fault(`${handle} cannot go on: ${unreadable}.`);
  if (call.runtime === "pane" && lineage.runtime !== "pane")
    return fault(`${handle} is not a pane, and cannot move to one.`);

  const runtime = lineage.runtime === "pane" ? "pane" : (call.runtime ?? lineage.runtime);
  const { identity, session } = lineage;
  const timeoutSeconds = lane.resume
    ? (lane.timeoutSeconds ?? call.timeoutSeconds ?? RESUME_SECONDS.usual)
    : turnSeconds(lane, call, runtime, planning.config.profiles[identity.profile]);
  if (lane.resume && Number(timeoutSeconds) > RESUME_SECONDS.max)
    fault(`a resume takes ${RESUME_SECONDS.min} to ${RESUME_SECONDS.max} seconds, not ${timeoutSeconds}.`);
  const launch: Launch = { runtime, identity, source: { kind: "existing", session } };
  const continuationIndex = lineage.index + (lane.resume ? 0 : 1);
  return {
    origin: { kind, lineage },
    launch,
    task,
    heading: { ...headingOf(lane, launch, timeoutSeconds), continuationIndex },
  };
}
