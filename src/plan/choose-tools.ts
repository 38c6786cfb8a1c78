import type { LaneRequest } from "../contract/call.ts";
import type { Identity } from "../contract/identity.ts";
import { isShell, isWritingTool, PRESET_TOOLS, PROFILES, type ProfileName, TOOL_NAMES } from "../contract/profiles.ts";
import { isBuiltinTool } from "../host/agent-session.ts";
import type { Master } from "../host/master.ts";
import type { Fault } from "./lane-plan.ts";

export function toolsOf({ session }: Master): Set<string> {
  return new Set([...session.getActiveToolNames(), ...session.getCallableToolNames()]);
}

/** An extension's own bash and read may be a sandbox or another machine, and local searches would step around them. */
export function withheldTools(master: Master): string[] {
  const own = toolsOf(master);
  const isBuiltin = (tool: string): boolean => isBuiltinTool(master.session, tool);
  const isReplaced = (tool: string): boolean => own.has(tool) && !isBuiltin(tool);
  if (!isReplaced("bash")) return [];
  const searches = isReplaced("read") ? ["grep", "find", "ls"] : [];
  return [...searches.filter((tool) => !own.has(tool) && isBuiltin(tool)), "git"];
}

export function withheldNote({ profile, tools }: Identity, master: Master): string[] {
  const missed = withheldTools(master).filter((tool) => tool !== "git" || profile === "reviewer");
  if (missed.length === 0 || !tools.includes("read") || tools.some(isShell)) return [];
  return [
    `It has no local ${missed.join(", ")}, as an extension has replaced the master's tools. Give it paths and any diff yourself.`,
  ];
}

export function chooseTools(lane: LaneRequest, profile: ProfileName, master: Master, fault: Fault): string[] {
  const preset = lane.toolPreset ?? (lane.tools ? "custom" : PROFILES[profile].preset);
  const beyond = preset === "custom" ? [] : (lane.tools ?? []).filter((tool) => !PRESET_TOOLS[preset].includes(tool));
  if (beyond.length > 0)
    fault(`toolPreset "${preset}" does not include ${beyond.join(", ")}. Give tools or toolPreset.`);
  if (preset === "custom" && !lane.tools) fault(`toolPreset "custom" needs tools. For no tools, use "none".`);
  const wanted = lane.tools ?? PRESET_TOOLS[preset];
  const own = toolsOf(master);
  const shell = own.has("powershell") && !own.has("bash") ? "powershell" : "bash";
  const withheld = withheldTools(master);
  return TOOL_NAMES.filter((tool) => wanted.includes(tool) && !withheld.includes(tool)).map((tool) =>
    tool === "bash" ? shell : tool,
  );
}

/** A child has no more power than its master, also when it was started before the master lost some. */
export function checkPower(tools: readonly string[], master: Master, fault: Fault): void {
  const own = toolsOf(master);
  const lacking = tools.filter((tool) => isWritingTool(tool) && !own.has(tool));
  if (lacking.length > 0)
    fault(
      `the master has no ${lacking.join(", ")}, so it cannot grant that. Start a child with a narrower tools list.`,
    );
}
