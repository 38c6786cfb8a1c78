import { join } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import type { Config } from "../config/load.ts";
import { allProfiles, type Profile } from "../config/profile.ts";
import { writes } from "../contract/identity.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { isGuard } from "../host/extensions.ts";
import { piCommand } from "../host/pi-command.ts";
import { billedTokens } from "../plan/fork-price.ts";
import type { LanePlan, Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import { PROCESS_LISTERS } from "../processes/process-tree.ts";
import { findProgram } from "../processes/programs.ts";
import { formatCost } from "../text/figures.ts";
import { messageOf, oneLine } from "../text/plain.ts";

const FILE_STATES: Record<Config["files"][number]["state"], string> = {
  applied: "applies",
  absent: "does not exist",
  untrusted: "is ignored, because you have not trusted this project (/trust)",
};

const PROGRAMS = [
  { names: ["rg"], loss: "children cannot grep until Pi downloads it" },
  { names: ["fd", "fdfind"], loss: "children cannot find files until Pi downloads it" },
  { names: ["git"], loss: "a writer's changes are not measured, and there are no worktrees" },
  ...PROCESS_LISTERS.map((name) => ({ names: [name], loss: "a wedged child's processes are harder to find" })),
];

/** Between runs there is no request, and the conversation stands in for the next one. */
async function planningNow(delegation: Delegation): Promise<Planning> {
  const { request, session } = delegation.master;
  return delegation.planning(await delegation.readConfig(), request ?? { messages: session.messages });
}

/** Plans a real lane, so that the answer is the one a call would get. */
function tryProfile({ name }: Profile, planning: Planning): LanePlan | { faults: string } {
  const faults: string[] = [];
  const lane = { id: "lane", profile: name, goal: "" };
  const plan = planLane(lane, { agents: [lane] }, planning, (why) => void faults.push(why));
  return plan && "launch" in plan && faults.length === 0 ? plan : { faults: [...new Set(faults)].join(" ") };
}

function describeStart(profile: Profile, planning: Planning): string {
  const plan = tryProfile(profile, planning);
  if ("faults" in plan) return plan.faults;
  const { model, thinking, inheritedTokens, fallbackReason, notes } = plan.heading;
  const whose =
    profile.model && inheritedTokens === undefined
      ? profile.isModelLoose
        ? "its role's"
        : "configured"
      : "the master's";
  const unforked = fallbackReason ?? (profile.contextMode ? "it is set to isolated" : "it names a model");
  const start =
    inheritedTokens === undefined
      ? `would not fork: ${unforked}`
      : `would fork now, as ${inheritedTokens} tokens are billed as about ${billedTokens(inheritedTokens, model, planning)} at each step`;
  return [`${model} (${whose}), thinking ${thinking}; ${start}.`, ...notes].join(" ");
}

function describeRole(profile: Profile, planning: Planning): string[] {
  const plan = tryProfile(profile, planning);
  const title = `${profile.name}: ${oneLine(profile.description, 100)}`;
  const source = `from ${profile.path ?? "pi-dede"}`;
  if ("faults" in plan) return [title, `  ${source}`, `  cannot run: ${plan.faults}`];
  const { identity } = plan.launch;
  const power = writes(identity) ? `writes${identity.worktree ? " in a private copy" : ""}` : "read-only";
  const tools =
    [...identity.tools, ...(profile.readsDiff && !writes(identity) ? ["git"] : [])].join(", ") || "no tools";
  const passedOver =
    profile.passedOver.length > 0 ? [`passed over: ${oneLine(profile.passedOver.join(", "), 300)}`] : [];
  return [
    title,
    ...[source, `${identity.model}; ${power}: ${oneLine(tools, 300)}`, ...passedOver, ...plan.heading.notes].map(
      (line) => `  ${line}`,
    ),
  ];
}

/** `/dede roles` */
export async function describeRoles(delegation: Delegation): Promise<string> {
  const planning = await planningNow(delegation);
  const { config, master } = planning;
  return [
    ...allProfiles(config).flatMap((profile) => describeRole(profile, planning)),
    ...config.skippedRoles.map(({ path, why }) => `Passed over ${path}: ${oneLine(why, 300)}`),
    ...config.roleFolders.flatMap(({ path, state }) => (state === "untrusted" ? `${path} ${FILE_STATES[state]}` : [])),
    ...(config.roles.length === 0 ? [`To add a role, put a Markdown file in ${join(master.agentDir, "agents")}.`] : []),
  ].join("\n");
}

async function describeConfig(delegation: Delegation): Promise<string[]> {
  const planning = await planningNow(delegation);
  const { config, master } = planning;
  const limits = Object.entries(config.maxCost).map(([each, dollars]) => `${formatCost(dollars)} a ${each}`);
  const guards = master.extensions.filter(isGuard).map(({ path }) => path);
  return [
    ...config.files.map(({ path, state }) => `${path} ${FILE_STATES[state]}`),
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
