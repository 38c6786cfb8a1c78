import { matchGrants, toolFinder } from "../config/grants.ts";
import type { Profile } from "../config/profile.ts";
import type { LaneRequest } from "../contract/call.ts";
import { type Identity, writingTools } from "../contract/identity.ts";
import { isGrant, isShell, PRESET_TOOLS, TOOL_NAMES } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { oneLine } from "../text/plain.ts";
import type { Fault } from "./lane-plan.ts";

export type Power = Pick<Identity, "tools" | "destructive" | "search">;

interface Grants {
  tools: string[];
  destructive: string[];
  notes: string[];
}

/** The master's tools that a profile's grants name today. */
function grantsOf({ grants, denied, forbidsWriting }: Profile, { session }: Master): Grants {
  const registered = grants.length > 0 ? session.getAllTools().filter(({ exposure }) => exposure !== "hidden") : [];
  const available = registered.map(({ name }) => name);
  const { tools, unmatched } = matchGrants(grants, denied, available);
  const destructive = registered
    .filter(({ name, annotations: hints }) => tools.includes(name) && hints?.destructiveHint && !hints.readOnlyHint)
    .map(({ name }) => name);
  const withheld = forbidsWriting ? destructive : [];
  const without = (names: string[], why: string): string[] =>
    names.length > 0 ? [`It runs without ${oneLine(names.join(", "), 200)}: ${why}.`] : [];
  return {
    tools: tools.filter((tool) => !withheld.includes(tool)),
    destructive,
    notes: [
      ...without(unmatched, "the master has no such tool to lend"),
      ...without(withheld, "a read-only role gets no destructive tool"),
    ],
  };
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
  const unknown = oneLine(named.filter((name) => find(name).length === 0).join(", "), 200);
  const known = oneLine([...TOOL_NAMES, ...granted].join(", "), 600);
  if (unknown) fault(`tools: ${unknown} is not one of ${known}. Only the user can grant other tools.`);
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
  return {
    tools: [...builtIn, ...granted],
    ...(destructive.length > 0 && { destructive }),
    ...(readsDiff && { search: { tool: "git", programs: ["git"] } }),
    notes: grants.notes,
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
