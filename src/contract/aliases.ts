export type Fields = Record<string, unknown>;

/** What other delegation tools call our fields, in lower case and without `_` or `-`. */
const LANE_NAMES: Record<string, string[]> = {
  id: ["name", "label", "key"],
  goal: ["prompt", "task", "instruction", "instructions", "assignment"],
  profile: ["subagenttype", "agenttype", "agent", "subagent", "role", "type"],
  contextMode: ["mode"],
  thinking: ["thinkinglevel", "effort", "reasoningeffort"],
  timeoutSeconds: ["timeout", "timeoutsecs", "timeoutsec"],
  tools: ["allowedtools"],
};
const CALL_NAMES: Record<string, string[]> = {
  agents: ["tasks", "lanes", "subagents", "children"],
  sharedContext: ["context"],
  background: ["runinbackground", "async"],
  timeoutSeconds: ["timeout", "timeoutsecs", "timeoutsec"],
};
/** These only describe a call or a lane, so nothing is lost without them. */
const CAPTIONS = ["description", "title", "summary"];

const WORDS = new Map([
  ["readonly", "read-only"],
  ["inprocess", "in-process"],
  ["fresh", "isolated"],
]);
const TOOLS = new Map([
  ["glob", "find"],
  ["list", "ls"],
  ["multiedit", "edit"],
  ["shell", "bash"],
  ["powershell", "bash"],
]);

const plainKey = (key: string): string => key.toLowerCase().replace(/[\s_-]/g, "");

export function ourWord(text: string): string {
  const word = text
    .trim()
    .toLowerCase()
    .replace(/[\s_]+/g, "-");
  return WORDS.get(word) ?? word;
}

export const ourToolName = (name: string): string => TOOLS.get(name.toLowerCase()) ?? name.toLowerCase();

/** A field whose value has to be translated as well as its name. */
function translated(key: string, value: unknown): [string, unknown] | undefined {
  if (key === "timeoutms" && typeof value === "number") return ["timeoutSeconds", value / 1000];
  if (key === "isolation" && value === "worktree") return ["worktree", true];
  if (key === "inheritcontext" && typeof value === "boolean") return ["contextMode", value ? "fork" : "isolated"];
  if (key === "context" && (value === "fork" || value === "fresh")) return ["contextMode", value];
}

/** A field that is there under our own name as well keeps its other name, and is reported. */
function renamed(raw: Fields, known: readonly string[], aliases: Record<string, string[]>): Fields {
  const fields = new Map<string, unknown>();
  for (const [written, given] of Object.entries(raw)) {
    const key = plainKey(written);
    const ours = known.find((name) => plainKey(name) === key || aliases[name]?.includes(key));
    const [name, value] = translated(key, given) ?? [ours ?? written, given];
    const isTaken = name !== written && (fields.has(name) || Boolean(raw[name]));
    if (!CAPTIONS.includes(key) && !fields.get(written)) fields.set(isTaken ? written : name, value);
  }
  return Object.fromEntries(fields);
}

export function ourLane(raw: Fields, known: readonly string[]): Fields {
  const lane = renamed(raw, [...known, "background"], { ...LANE_NAMES, background: CALL_NAMES.background ?? [] });
  return lane.goal === undefined && raw.description ? { ...lane, goal: raw.description } : lane;
}

export const ourCall = (raw: Fields, known: readonly string[]): Fields => renamed(raw, known, CALL_NAMES);
