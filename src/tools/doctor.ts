import { existsSync } from "node:fs";
import { join } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import type { Config } from "../config/load.ts";
import { PROFILE_NAMES, type ProfileName } from "../contract/profiles.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { piCommand } from "../host/pi-command.ts";
import type { Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import { PROCESS_LISTERS } from "../processes/process-tree.ts";
import { canFindProgram } from "../processes/programs.ts";
import { ForkPoint } from "../storage/sessions/fork-point.ts";
import { messageOf } from "../text/plain.ts";

const FILE_STATES: Record<Config["files"][number]["state"], string> = {
  applied: "applies",
  absent: "does not exist",
  untrusted: "is ignored, because you have not trusted this project (/trust)",
};

const PROGRAMS = [
  { names: ["rg"], loss: "children cannot grep until Pi downloads it" },
  { names: ["fd", "fdfind"], loss: "children cannot find files until Pi downloads it" },
  ...PROCESS_LISTERS.map((name) => ({ names: [name], loss: "a wedged child's processes are harder to find" })),
];

/** Plans a real lane, so that the answer is the one a call would get. */
function describeProfile(profile: ProfileName, planning: Planning): string {
  const faults: string[] = [];
  const plan = (more: object): string | undefined => {
    const lane = { id: profile, profile, goal: "-", ...more };
    const planned = planLane(lane, { objective: "-", agents: [lane] }, planning, (why) => void faults.push(why));
    if (!planned || !("heading" in planned)) return undefined;
    const { model, thinking, contextMode, fallbackReason } = planned.heading;
    return `${model}, thinking ${thinking}; ${contextMode === "fork" ? "would fork now" : `would not fork: ${fallbackReason ?? "set to isolated"}`}`;
  };
  const usual = plan({});
  const { model, contextMode } = planning.config.profiles[profile];
  const whenIsolated =
    model && contextMode !== "isolated" && plan({ contextMode: "isolated" })
      ? `; ${model} when a call asks for isolated`
      : "";
  return `  ${profile}: ${faults.length > 0 ? [...new Set(faults)].join(" ") : usual + whenIsolated}`;
}

async function describeConfig(delegation: Delegation): Promise<string[]> {
  const { request, session } = delegation.master;
  const config = await delegation.readConfig();
  // Between runs there is no request, and the conversation stands in for the next one.
  const forkPoint = new ForkPoint(request ?? { messages: session.messages });
  const planning = { ...delegation.planning(config), forkPoint };
  return [
    ...config.files.map(({ path, state }) => `${path} ${FILE_STATES[state]}`),
    `At most ${config.maxConcurrent} children at once. Profiles:`,
    ...PROFILE_NAMES.map((profile) => describeProfile(profile, planning)),
  ];
}

export async function diagnose(delegation: Delegation): Promise<string> {
  const orCause = async (describe: () => string[] | Promise<string[]>): Promise<string[]> => {
    try {
      return await describe();
    } catch (error) {
      return [`Calls will fail: ${messageOf(error)}`];
    }
  };
  const isThere = (name: string): boolean =>
    canFindProgram(name) || existsSync(join(delegation.master.agentDir, "bin", name));
  const missing = PROGRAMS.filter(({ names }) => !names.some(isThere));
  return [
    ...(await orCause(() => [`Pi ${VERSION}. Children run: ${piCommand().join(" ")}`])),
    ...(await orCause(() => describeConfig(delegation))),
    ...missing.map(({ names, loss }) => `Missing ${names[0]}: ${loss}.`),
    ...(missing.length === 0 ? [`Found ${PROGRAMS.map(({ names }) => names[0]).join(", ")}.`] : []),
  ].join("\n");
}
