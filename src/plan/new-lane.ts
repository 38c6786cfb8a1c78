import type { Call, LaneRequest } from "../contract/call.ts";
import { sizeFault, variableFault } from "../contract/environment.ts";
import type { Identity } from "../contract/identity.ts";
import { isShell, PROFILES } from "../contract/profiles.ts";
import { PREFIX_MISMATCH } from "../turn/child.ts";
import { chooseArguments } from "./choose-arguments.ts";
import { masterModel, resolveModel, supportedThinking } from "./choose-model.ts";
import { chooseTools, withheldNote, withheldTools } from "./choose-tools.ts";
import { decideFork } from "./fork.ts";
import { headingOf, turnSeconds } from "./heading.ts";
import type { Fault, LanePlan, Launch, Planning } from "./lane-plan.ts";
import { forkTask, taskOf } from "./task.ts";

/** The lane as it would run isolated: its own fields, then the configuration, then its profile's defaults. */
function identityOf(
  lane: LaneRequest,
  isIsolated: boolean,
  { master, config }: Planning,
  fault: Fault,
): Identity | undefined {
  const { profile = "custom", systemPrompt } = lane;
  const configured = config.profiles[profile];
  const env = { ...configured.env, ...lane.env };
  const envFaults = Object.entries(lane.env ?? {}).map(([name, value]) => variableFault(name, value, "model"));
  for (const why of [...envFaults, sizeFault(env)]) if (why) fault(`env: ${why}.`);
  const tools = chooseTools(lane, profile, master, fault);

  const named = lane.model ?? (isIsolated ? configured.model : undefined);
  const model = named
    ? resolveModel(named, master, configured, (why) => fault(lane.model ? why : `the configured ${why}`))
    : (masterModel(master) ?? fault("the master has no model. Give one."));
  if (!model) return undefined;
  const additionalArgs = chooseArguments(model, master, configured, fault);

  const wantsDiff = profile === "reviewer" && tools.includes("read") && !tools.some(isShell) && !lane.tools;
  const readsDiff = wantsDiff && !withheldTools(master).includes("git");
  return {
    ...{ profile, model, tools, env, additionalArgs },
    thinking: supportedThinking(lane.thinking ?? configured.thinking ?? PROFILES[profile].thinking, model, master),
    ...(readsDiff && { search: { tool: "git", programs: ["git"] } }),
    ...(systemPrompt && { systemPrompt }),
  };
}

export function planNewLane(lane: LaneRequest, call: Call, planning: Planning, fault: Fault): LanePlan | undefined {
  const { runtime = "process" } = call;
  const configured = planning.config.profiles[lane.profile ?? "custom"];
  const mode = lane.contextMode ?? configured.contextMode ?? "auto";
  const identity = identityOf(lane, mode === "isolated", planning, fault);
  if (!identity) return undefined;

  const isPassedOver = mode !== "isolated" && !lane.model && configured.model && configured.model !== identity.model;
  const notes = isPassedOver
    ? [`Ran on the master's model. For the configured ${configured.model}, set contextMode "isolated".`]
    : [];
  notes.push(...withheldNote(identity, planning.master));
  const timeoutSeconds = turnSeconds(lane, call, runtime, configured);
  const plan = (launch: Launch, task: string, more: { fallbackReason?: string; notes?: string[] } = {}): LanePlan => ({
    ...{ origin: { kind: "new" }, launch, task },
    heading: { ...headingOf(lane, launch, timeoutSeconds), notes, ...more },
  });
  const isolated = (fallbackReason?: string): LanePlan =>
    plan(
      { runtime, identity, source: { kind: "empty" } },
      taskOf("isolated", call, lane),
      fallbackReason ? { fallbackReason } : {},
    );
  if (mode === "isolated") return isolated();

  const fork = decideFork(
    { identity, runtime, isForced: mode === "fork", namesThinking: Boolean(lane.thinking) },
    planning,
  );
  if ("obstacle" in fork)
    return mode === "auto"
      ? isolated(fork.obstacle)
      : fault(`cannot fork: ${fork.obstacle}. Use contextMode "isolated".`);
  const launch: Launch = { runtime, identity: fork.identity, source: { kind: "fork", point: fork.point } };
  return {
    ...plan(launch, forkTask(fork.identity, call, lane), { notes: [...notes, ...fork.notes] }),
    ...(mode === "auto" && { fallback: isolated(PREFIX_MISMATCH) }),
  };
}
