export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export const CONTEXT_MODES = ["auto", "fork", "isolated"] as const;
export const RUNTIMES = ["process", "in-process", "pane"] as const;
export const TOOL_PRESETS = ["read-only", "coding", "none", "custom"] as const;
export const TOOL_NAMES: readonly string[] = ["read", "grep", "find", "ls", "bash", "edit", "write"];

export type Thinking = (typeof THINKING_LEVELS)[number];
export type ContextMode = (typeof CONTEXT_MODES)[number];
export type Runtime = (typeof RUNTIMES)[number];
export type ToolPreset = (typeof TOOL_PRESETS)[number];

export const PRESET_TOOLS: Record<ToolPreset, readonly string[]> = {
  "read-only": ["read", "grep", "find", "ls"],
  coding: TOOL_NAMES,
  none: [],
  custom: [],
};

export interface BuiltInProfile {
  description: string;
  text: string;
  tools: readonly string[];
  /** It gets git's reading commands, with no shell. */
  readsDiff: boolean;
  thinking: Thinking;
}

export const DEFAULT_PROFILE = "custom";

export const BUILT_IN_PROFILES: ReadonlyMap<string, BuiltInProfile> = new Map<string, BuiltInProfile>([
  [
    "scout",
    {
      description: "Answers one question about the repository",
      text: "You are a scout. Answer the one question you are given from the repository, citing path:line, and mark what you inferred rather than saw.",
      tools: PRESET_TOOLS["read-only"],
      readsDiff: false,
      thinking: "low",
    },
  ],
  [
    "reviewer",
    {
      description: "Reviews one behaviour, diff or risk",
      text: "You are a reviewer. Examine only the named behaviour, diff or risk. List real findings, worst first, each with path:line and how it fails. If there are none, say so.",
      tools: PRESET_TOOLS["read-only"],
      readsDiff: true,
      thinking: "medium",
    },
  ],
  [
    "worker",
    {
      description: "Makes one approved change",
      text: "You are a worker. Make the approved change and nothing else, keep other people's edits, and run the focused checks, with no pipe or other command after them to hide their exit code. Begin your hand-off with a one-line verdict: done, partly done or not done, and why. Then give three headings: Changed files, Checks (each command and its real outcome), Risks.",
      tools: PRESET_TOOLS.coding,
      readsDiff: false,
      thinking: "medium",
    },
  ],
  [
    DEFAULT_PROFILE,
    {
      description: "Does whatever narrow task the lane describes",
      text: "You are a specialist for one narrow task. Support your answer with evidence.",
      tools: PRESET_TOOLS["read-only"],
      readsDiff: false,
      thinking: "low",
    },
  ],
]);

export const isShell = (tool: string): boolean => tool === "bash" || tool === "powershell";
export const isFileWriter = (tool: string): boolean => tool === "edit" || tool === "write";
export const isWritingTool = (tool: string): boolean => isShell(tool) || isFileWriter(tool);
/** A tool of an extension or an MCP server, which only a person can give to a child. */
export const isGrant = (tool: string): boolean => !TOOL_NAMES.includes(tool) && !isShell(tool);
