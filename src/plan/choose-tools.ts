import { matchGrants, toolFinder } from "../config/grants.ts";
import type { Profile } from "../config/profile.ts";
import type { LaneRequest } from "../contract/call.ts";
import { type Identity, writingTools } from "../contract/identity.ts";
import { isGrant, isShell, PRESET_TOOLS, TOOL_NAMES } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { oneLine } from "../text/plain.ts";
import type { Fault } from "./lane-plan.ts";

export type Power = Pick<Identity, "tools" | "destructive" | "search">;

/** The master's tools that a profile's grants name today. */
export function grantsOf(
  profile: Profile,
  { session }: Master,
): { tools: string[]; destructive: string[]; unmatched: string[] } {
  if (profile.grants.length === 0) return { tools: [], destructive: [], unmatched: [] };
  const registered = session.getAllTools().filter(({ exposure }) => exposure !== "hidden");
  const names = registered.map(({ name }) => name);
  const { tools, unmatched } = matchGrants(profile.grants, profile.denied, names);
  const destructive = registered.flatMap(({ name, annotations: hints }) =>
    hints?.destructiveHint && !hints.readOnlyHint && tools.includes(name) ? name : [],
  );
  if (!profile.forbidsWriting) return { tools, destructive, unmatched };
  return { tools: tools.filter((tool) => !destructive.includes(tool)), destructive: [], unmatched };
}

function builtInTools({ toolPreset, tools }: LaneRequest, profile: Profile, fault: Fault): readonly string[] {
  const preset = toolPreset && toolPreset !== "custom" ? PRESET_TOOLS[toolPreset] : undefined;
  const listed = tools?.filter((tool) => !isGrant(tool));
  const beyond = listed?.filter((tool) => preset && !preset.includes(tool)) ?? [];
  if (beyond.length > 0)
    fault(`toolPreset "${toolPreset}" does not include ${beyond.join(", ")}. Give tools or toolPreset.`);
  if (toolPreset === "custom" && !tools) fault(`toolPreset "custom" needs tools. For no tools, use "none".`);
  const wanted = listed ?? preset ?? profile.tools;
  if (profile.mayBeRaised) return wanted;
  const withheld = wanted.filter((tool) => !profile.tools.includes(tool));
  if (withheld.length > 0 && toolPreset !== "read-only")
    fault(`${profile.name} does not have ${withheld.join(", ")}, and a lane can only narrow its tools.`);
  return wanted.filter((tool) => profile.tools.includes(tool));
}

/** A lane may narrow what the person has granted, and never widen it. */
function grantedTools({ toolPreset, tools }: LaneRequest, granted: string[], fault: Fault): string[] {
  if (toolPreset === "none") return [];
  if (!tools) return granted;
  const find = toolFinder(granted);
  const named = tools.filter(isGrant);
  const unknown = named.filter((name) => find(name).length === 0);
  if (unknown.length > 0)
    fault(
      `tools: ${oneLine(unknown.join(", "), 200)} is not one of ${oneLine([...TOOL_NAMES, ...granted].join(", "), 600)}. Only the user can grant other tools.`,
    );
  const wanted = new Set(named.flatMap(find));
  return granted.filter((tool) => wanted.has(tool));
}

export function chooseTools(
  lane: LaneRequest,
  profile: Profile,
  master: Master,
  fault: Fault,
): Power & { notes: string[] } {
  const own = master.tools;
  const shell = own.has("powershell") && !own.has("bash") ? "powershell" : "bash";
  const wanted = builtInTools(lane, profile, fault);
  const builtIn = TOOL_NAMES.filter((tool) => wanted.includes(tool)).map((tool) => (tool === "bash" ? shell : tool));
  const grants = grantsOf(profile, master);
  const allowed = grants.tools.filter((tool) => lane.toolPreset !== "read-only" || !grants.destructive.includes(tool));
  const granted = grantedTools(lane, allowed, fault);
  const destructive = grants.destructive.filter((tool) => granted.includes(tool));
  const readsDiff = profile.readsDiff && !lane.tools && lane.toolPreset !== "none" && !builtIn.some(isShell);
  const missing = oneLine(grants.unmatched.join(", "), 200);
  return {
    tools: [...builtIn, ...granted],
    ...(destructive.length > 0 && { destructive }),
    ...(readsDiff && { search: { tool: "git", programs: ["git"] } }),
    notes: missing ? [`It runs without ${missing}: the master has no such tool to lend.`] : [],
  };
}

/** A child has no more power than its master, also when it was started before the master lost some. */
export function checkPower(identity: Identity, master: Master, fault: Fault): void {
  const own = master.tools;
  const lacking = writingTools(identity).filter((tool) => !own.has(tool));
  if (lacking.length > 0)
    fault(
      `the master has no ${lacking.join(", ")}, so it cannot grant that. Start a child with a narrower tools list.`,
    );
}
