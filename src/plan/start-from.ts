import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { configured, findProfile, type Profile } from "../config/profile.ts";
import type { Call, LaneRequest } from "../contract/call.ts";
import { type Identity, writes } from "../contract/identity.ts";
import { isGrant } from "../contract/profiles.ts";
import { lentTool } from "../host/agent-session.ts";
import { unlandedMarker } from "../storage/paths.ts";
import { readSession } from "../storage/sessions/session-file.ts";
import { messageOf } from "../text/plain.ts";
import { chooseSettings } from "./choose-arguments.ts";
import { laneModel, resolveModel, supportedThinking } from "./choose-model.ts";
import { chooseProfile } from "./choose-profile.ts";
import { chooseLaunch } from "./choose-runtime.ts";
import { chooseTools, type Power } from "./choose-tools.ts";
import { paneCouldLeak } from "./fork.ts";
import { headingOf, turnSeconds } from "./heading.ts";
import type { EarlierChild, Fault, LanePlan, Planning } from "./lane-plan.ts";
import { laneEnvironment } from "./new-lane.ts";
import { startFromTask } from "./task.ts";
import { pastOf } from "./unheard.ts";

/** The earlier child's tools, less any granted one that the master no longer has. */
function keptPower({ tools, destructive, search }: Identity, { master }: Planning): Power & { notes: string[] } {
  const gone = tools.filter((tool) => isGrant(tool) && !lentTool(master.session, tool));
  const isKept = (tool: string): boolean => !gone.includes(tool);
  return {
    tools: tools.filter(isKept),
    ...(destructive && { destructive: destructive.filter(isKept) }),
    ...(search && { search }),
    notes: gone.length > 0 ? [`It runs without ${gone.join(", ")}: the master has no such tool to lend.`] : [],
  };
}

/** A fork repeats the master's prompt and tools only while nothing that they depend on has changed. */
function inheritance(earlier: Identity, next: Identity, ownId: string): Pick<Identity, "pin" | "routeId" | "search"> {
  const isSame = (key: "model" | "tools" | "worktree"): boolean => isDeepStrictEqual(earlier[key], next[key]);
  const { pin, search, routeId = ownId } = earlier;
  if (isSame("model") && isSame("tools") && isSame("worktree"))
    return { routeId, ...(pin && { pin }), ...(pin && search && { search }) };
  return pin ? { pin: { ...pin, isLoose: true } } : {};
}

function identityFrom(
  lane: LaneRequest,
  { record }: EarlierChild,
  profile: Profile | undefined,
  planning: Planning,
  fault: Fault,
): { identity: Identity; notes: string[] } | undefined {
  const { master, config } = planning;
  const earlier = record.identity;
  const changed = profile?.name === earlier.profile ? undefined : profile;
  const credentials = profile ?? configured(config, earlier.profile);
  const choice = lane.model
    ? laneModel(lane.model, credentials, planning, fault)
    : resolveModel(earlier.model, master, credentials, (why) => fault(`its ${why} Give a model.`));
  const choosesTools = changed !== undefined || lane.tools !== undefined || lane.toolPreset !== undefined;
  if (choosesTools && !profile) fault(`its role ${earlier.profile} has gone. To change its tools, give a profile.`);
  const { notes, ...power } =
    choosesTools && profile ? chooseTools(lane, profile, master, fault) : keptPower(earlier, planning);
  if (!choice) return undefined;
  const role = changed?.text ?? earlier.role;
  const systemPrompt = lane.systemPrompt ?? earlier.systemPrompt;
  const identity: Identity = {
    profile: changed?.name ?? earlier.profile,
    ...(role !== undefined && { role }),
    model: choice.model,
    thinking: supportedThinking(lane.thinking ?? choice.thinking ?? earlier.thinking, choice.model, master),
    ...power,
    env: { ...earlier.env, ...laneEnvironment(lane, fault) },
    ...(systemPrompt && { systemPrompt }),
    ...(writes(power) && (lane.worktree ?? earlier.worktree ?? changed?.worktree) && { worktree: true }),
  };
  return { identity: { ...identity, ...inheritance(earlier, identity, record.session.id) }, notes };
}

/** Plans a new child that begins with a copy of an earlier one's conversation. */
export function planStartFrom(
  lane: LaneRequest,
  earlier: EarlierChild,
  call: Call,
  planning: Planning,
  fault: Fault,
): LanePlan | undefined {
  const { master, config } = planning;
  const { handle, record, state } = earlier;
  if (state === "running" || state === "steerable")
    return fault(`${handle} is still running. Steer it with continueFrom, or stop it first.`);
  const last = earlier.lastTurn();
  let entries: SessionEntry[] = [];
  try {
    const neverBegan = last?.sessionId === "" && !existsSync(record.session.file);
    if (!neverBegan) entries = readSession(record.session);
  } catch (error) {
    return fault(`nothing can start from ${handle}: ${messageOf(error)}.`);
  }
  const { profile: name = record.identity.profile } = lane;
  const profile = name === record.identity.profile ? findProfile(config, name) : chooseProfile(name, config, fault);
  const planned = identityFrom(lane, earlier, profile, planning, fault);
  if (!planned) return undefined;
  const { identity, notes } = planned;
  const runtime = call.runtime ?? (record.runtime === "pane" ? undefined : record.runtime);
  if (identity.pin && paneCouldLeak(runtime, master))
    fault(
      `${handle} is a fork, and a pane's copy of an extension might hide less of the conversation. Use runtime "process".`,
    );
  if (record.copy && !identity.worktree && existsSync(unlandedMarker(record.copy)))
    notes.push(`The earlier child's changes are still in its private copy, where this one does not work.`);

  const today = profile ?? configured(config, identity.profile);
  const settings = chooseSettings(identity, today, master, fault);
  const { launch, notes: runtimeNotes } = chooseLaunch(runtime, identity, settings, planning, fault);
  const timeoutSeconds = turnSeconds(lane, call, launch.runtime, today.timeoutSeconds);
  const heading = { ...headingOf(lane, launch, timeoutSeconds, [...notes, ...runtimeNotes]), startedFrom: handle };
  const task = startFromTask(identity, pastOf(earlier, entries, planning), call, lane);
  return { origin: { kind: "copy", from: earlier, entries }, launch, heading, task };
}
