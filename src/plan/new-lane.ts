import type { Profile } from "../config/profile.ts";
import type { Call, LaneRequest } from "../contract/call.ts";
import { type Environment, variableFault } from "../contract/environment.ts";
import { type Identity, splitModel, writes } from "../contract/identity.ts";
import { type ContextMode, DEFAULT_PROFILE, isShell } from "../contract/profiles.ts";
import { lookupFile } from "../storage/paths.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";
import { chooseSettings } from "./choose-arguments.ts";
import { laneModel, type ModelChoice, masterModel, profileModel, supportedThinking } from "./choose-model.ts";
import { chooseProfile } from "./choose-profile.ts";
import { chooseLaunch } from "./choose-runtime.ts";
import { chooseTools } from "./choose-tools.ts";
import { decideFork, rewritesRequests } from "./fork.ts";
import { headingOf, turnSeconds } from "./heading.ts";
import type { Fault, LanePlan, Origin, Planning } from "./lane-plan.ts";
import { forkTask, isolatedTask } from "./task.ts";

export function laneEnvironment({ env = {} }: LaneRequest, fault: Fault): Environment {
  for (const [name, value] of Object.entries(env)) {
    const why = variableFault(name, value, "model");
    if (why) fault(`env: ${why}.`);
  }
  return env;
}

/** A lane's `auto` means "as configured". A profile that names a model wants to run on it, which a fork cannot. */
function modeOf({ contextMode = "auto" }: LaneRequest, profile: Profile): ContextMode {
  if (contextMode !== "auto") return contextMode;
  return profile.contextMode ?? (profile.model ? "isolated" : "auto");
}

/** The conversation is shown only to the provider that has it already, and to a child that can read. */
function lookupFor({ model, tools }: Identity, { master, forkPoint }: Planning): ForkPoint | undefined {
  const isSameProvider = splitModel(model).provider === splitModel(masterModel(master) ?? "").provider;
  const canRead = tools.some((tool) => tool === "read" || tool === "grep" || isShell(tool));
  // A person who keeps no session wants no copy of it on the disk, and the file would hold what a request hook hides.
  const mayWrite = master.session.sessionFile !== undefined && !rewritesRequests(master);
  return isSameProvider && canRead && mayWrite ? forkPoint : undefined;
}

export function planNewLane(lane: LaneRequest, call: Call, planning: Planning, fault: Fault): LanePlan | undefined {
  const { master, config } = planning;
  const env = laneEnvironment(lane, fault);
  const profile = chooseProfile(lane.profile ?? DEFAULT_PROFILE, config, fault);
  if (!profile) return undefined;
  const mode = modeOf(lane, profile);
  const { notes, ...power } = chooseTools(lane, profile, master, fault);
  const named = lane.model ? laneModel(lane.model, profile, planning, fault) : undefined;
  const inherited = masterModel(master);
  if (lane.model && !named) return undefined;

  const identityOn = ({ model, thinking }: ModelChoice): Identity => ({
    profile: profile.name,
    role: profile.text,
    model,
    thinking: supportedThinking(lane.thinking ?? thinking ?? profile.thinking, model, master),
    ...power,
    env,
    ...(lane.systemPrompt && { systemPrompt: lane.systemPrompt }),
    ...(writes(power) && (lane.worktree ?? profile.worktree) && { worktree: true }),
  });
  const plan = (origin: Origin, identity: Identity, task: string, fallbackReason?: string): LanePlan => {
    const settings = chooseSettings(identity, profile, master, fault);
    const { launch, notes: runtimeNotes } = chooseLaunch(call.runtime, identity, settings, planning, fault);
    const timeoutSeconds = turnSeconds(lane, call, launch.runtime, profile.timeoutSeconds);
    const heading = headingOf(lane, launch, timeoutSeconds, [...notes, ...runtimeNotes]);
    return { origin, launch, task, heading: { ...heading, ...(fallbackReason && { fallbackReason }) } };
  };

  let obstacle: string | undefined;
  if (mode !== "isolated" && inherited) {
    const identity = identityOn(named ?? { model: inherited });
    const namesThinking = Boolean(lane.thinking ?? named?.thinking);
    const { additionalArgs } = profile;
    const wish = { identity, runtime: call.runtime, additionalArgs, isForced: mode === "fork", namesThinking };
    const fork = decideFork(wish, planning);
    if ("point" in fork) {
      const { point, cacheLoss } = fork;
      if (cacheLoss) notes.push(`The cache was lost: ${cacheLoss}.`);
      if (profile.model && !named && profile.model !== inherited)
        notes.push(`A fork runs on the master's model, not on ${profile.model}.`);
      const task = forkTask(fork.identity, point, call, lane);
      return plan({ kind: "fork", point, expectsCache: !cacheLoss }, fork.identity, task);
    }
    // Only a lane that asks for a fork may have a goal that cannot stand alone.
    if (lane.contextMode === "fork") return fault(`cannot fork: ${fork.obstacle}. Use contextMode "isolated".`);
    obstacle = fork.obstacle;
  }
  const choice = named ?? profileModel(profile, master, fault);
  if (!choice) return undefined;
  if (choice.note) notes.push(choice.note);
  const identity = identityOn(choice);
  const lookup = mode === "isolated" ? undefined : lookupFor(identity, planning);
  const task = isolatedTask(call, lane, lookup && lookupFile(master.sessionFolder));
  return plan({ kind: "empty", lookup }, identity, task, obstacle);
}
