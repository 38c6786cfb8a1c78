import { join } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import type { Config } from "../config/load.ts";
import { allProfiles, type Profile, untrustedNotice } from "../config/profile.ts";
import { writes } from "../contract/identity.ts";
import { isShell } from "../contract/profiles.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { isGuard, pendingTools } from "../host/extensions.ts";
import { piCommand } from "../host/pi-command.ts";
import { masterModel } from "../plan/choose-model.ts";
import { billedTokens } from "../plan/fork-price.ts";
import type { LanePlan, Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import { PROCESS_LISTERS } from "../processes/process-tree.ts";
import { findProgram } from "../processes/programs.ts";
import { formatCost } from "../text/figures.ts";
import { messageOf, oneLine } from "../text/plain.ts";

const PROGRAMS = [
  { names: ["rg"], loss: "children cannot grep until Pi downloads it" },
  { names: ["fd", "fdfind"], loss: "children cannot find files until Pi downloads it" },
  { names: ["git"], loss: "a writer's changes are not measured, and there are no worktrees" },
  ...PROCESS_LISTERS.map((name) => ({ names: [name], loss: "a wedged child's processes are harder to find" })),
];

const INSTALLED_PACKAGE = /.*\/node_modules\/((@[^/]+\/)?[^/]+)/;

/** Between runs there is no request, and the conversation stands in for the next one. */
async function planningNow(delegation: Delegation): Promise<Planning> {
  const { master } = delegation;
  const config = await delegation.readConfig();
  if (allProfiles(config).some(({ grants }) => grants.length > 0)) await pendingTools(master.pi);
  return delegation.planning(config, master.request ?? { messages: master.session.messages });
}

/** Plans a real lane, so that the answer is the one a call would get. */
function tryProfile({ name }: Profile, planning: Planning): LanePlan | { faults: string } {
  const faults: string[] = [];
  const lane = { id: "lane", profile: name, goal: "" };
  const plan = planLane(lane, { agents: [lane] }, planning, (why) => void faults.push(why));
  return plan && "launch" in plan && faults.length === 0 ? plan : { faults: [...new Set(faults)].join(" ") };
}

function whoseModel({ isModelLoose }: Profile, model: string, { master }: Planning): string {
  if (model === masterModel(master)) return "the master's";
  return isModelLoose ? "its role's" : "configured";
}

function whetherForks({ contextMode }: Profile, { heading }: LanePlan, planning: Planning): string {
  const { model, inheritedTokens: tokens, fallbackReason } = heading;
  if (tokens === undefined)
    return `would not fork: ${fallbackReason ?? (contextMode ? "it is set to isolated" : "it names a model")}`;
  return `would fork now: ${tokens} tokens, billed as about ${billedTokens(tokens, model, planning)} at each step`;
}

function describeStart(profile: Profile, planning: Planning): string {
  const plan = tryProfile(profile, planning);
  if ("faults" in plan) return `cannot run: ${plan.faults}`;
  const { model, thinking, notes } = plan.heading;
  const runsOn = `${model} (${whoseModel(profile, model, planning)}), thinking ${thinking}`;
  return [`${runsOn}; ${whetherForks(profile, plan, planning)}.`, ...notes].join(" ");
}

function describePower({ launch: { identity }, heading }: LanePlan, { readsDiff }: Profile): string[] {
  const power = writes(identity) ? `writes${identity.worktree ? " in a private copy" : ""}` : "read-only";
  const tools = [...identity.tools, ...(readsDiff && !identity.tools.some(isShell) ? ["git"] : [])];
  return [`${identity.model}; ${power}: ${oneLine(tools.join(", "), 300) || "no tools"}`, ...heading.notes];
}

function describeRole(profile: Profile, planning: Planning): string[] {
  const { name, description, path, passedOver } = profile;
  const plan = tryProfile(profile, planning);
  const details = [
    ...(path ? [`from ${path}`] : []),
    ...("faults" in plan ? [`cannot run: ${plan.faults}`] : describePower(plan, profile)),
    ...(passedOver.length > 0 ? [`Passed over: ${oneLine(passedOver.join(", "), 300)}.`] : []),
  ];
  return [`${name}${path ? "" : " (built in)"}: ${oneLine(description, 100)}`, ...details.map((line) => `  ${line}`)];
}

/** `/dede roles` */
export async function describeRoles(delegation: Delegation): Promise<string> {
  const planning = await planningNow(delegation);
  const { config, master } = planning;
  return [
    ...allProfiles(config).flatMap((profile) => describeRole(profile, planning)),
    ...config.skippedRoles.map(({ path, why }) => `Passed over ${path}: ${oneLine(why, 300)}`),
    ...config.roleFolders.flatMap(({ path, state }) => (state === "untrusted" ? untrustedNotice(path) : [])),
    ...(config.roles.length === 0 ? [`To add a role, put a Markdown file in ${join(master.agentDir, "agents")}.`] : []),
  ].join("\n");
}

function describeFile({ path, state }: Config["files"][number]): string {
  if (state === "untrusted") return untrustedNotice(path);
  return `${path} ${state === "applied" ? "applies" : "does not exist"}`;
}

async function describeConfig(delegation: Delegation): Promise<string[]> {
  const planning = await planningNow(delegation);
  const { config, master } = planning;
  const limits = Object.entries(config.maxCost).map(([each, dollars]) => `${formatCost(dollars)} a ${each}`);
  const guards = master.extensions.filter(isGuard).map(({ path }) => INSTALLED_PACKAGE.exec(path)?.[1] ?? path);
  return [
    ...config.files.map(describeFile),
    ...(guards.length > 0 ? [`Children are guarded by: ${guards.join(", ")}`] : []),
    `At most ${[`${config.maxConcurrent} children at once`, ...limits].join(", ")}. Profiles:`,
    ...allProfiles(config).map((profile) => `  ${profile.name}: ${describeStart(profile, planning)}`),
  ];
}

/** `/dede doctor` */
export async function diagnose(delegation: Delegation): Promise<string> {
  const orCause = async (describe: () => string[] | Promise<string[]>): Promise<string[]> => {
    try {
      return await describe();
    } catch (error) {
      return [`Calls will fail: ${messageOf(error)}`];
    }
  };
  const downloads = [join(delegation.master.agentDir, "bin")];
  const missing = PROGRAMS.filter(({ names }) => !names.some((name) => findProgram(name, downloads)));
  return [
    ...(await orCause(() => [`Pi ${VERSION}. Children run: ${piCommand().join(" ")}`])),
    ...(await orCause(() => describeConfig(delegation))),
    ...missing.map(({ names, loss }) => `Missing ${names[0]}: ${loss}.`),
    ...(missing.length === 0 ? [`Found ${PROGRAMS.map(({ names }) => names[0]).join(", ")}.`] : []),
  ].join("\n");
}
