export const PROFILE_NAMES = ["scout", "reviewer", "worker", "custom"] as const;
export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export const CONTEXT_MODES = ["auto", "fork", "isolated"] as const;
export const RUNTIMES = ["process", "in-process", "pane"] as const;
export const TOOL_PRESETS = ["read-only", "coding", "none", "custom"] as const;
export const TOOL_NAMES = ["read", "grep", "find", "ls", "bash", "edit", "write"] as const;

export type ProfileName = (typeof PROFILE_NAMES)[number];
export type Thinking = (typeof THINKING_LEVELS)[number];
export type Runtime = (typeof RUNTIMES)[number];
export type ToolPreset = (typeof TOOL_PRESETS)[number];

export const PRESET_TOOLS: Record<ToolPreset, readonly string[]> = {
  "read-only": ["read", "grep", "find", "ls"],
  coding: TOOL_NAMES,
  none: [],
  custom: [],
};

interface Profile {
  preset: ToolPreset;
  thinking: Thinking;
  role: string;
}

export const PROFILES: Record<ProfileName, Profile> = {
  scout: {
    preset: "read-only",
    thinking: "low",
    role: "You are a scout. Answer the one question you are given from the repository, citing path:line, and mark what you inferred rather than saw.",
  },
  reviewer: {
    preset: "read-only",
    thinking: "medium",
    role: "You are a reviewer. Examine only the named behaviour, diff or risk. List real findings, worst first, each with path:line and how it fails. If there are none, say so.",
  },
  worker: {
    preset: "coding",
    thinking: "medium",
    role: "You are a worker. Make the approved change and nothing else, keep other people's edits, and run the focused checks. End with a hand-off under three headings: Changed files, Checks (each command and its real outcome), Risks.",
  },
  custom: {
    preset: "read-only",
    thinking: "low",
    role: "You are a specialist for one narrow task. Support your answer with evidence.",
  },
};

export const isShell = (tool: string): boolean => tool === "bash" || tool === "powershell";
export const isWritingTool = (tool: string): boolean => isShell(tool) || tool === "edit" || tool === "write";
export const canWrite = (tools: readonly string[]): boolean => tools.some(isWritingTool);
