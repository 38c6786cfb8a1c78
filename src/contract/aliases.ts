import { type Fields, isUnset } from "./blanks.ts";
import { RoutedCallSchema } from "./call.ts";

export const CALL_FIELDS = Object.keys(RoutedCallSchema.properties);
const LANE_FIELDS = Object.keys(RoutedCallSchema.properties.agents.items.properties);

/** What other delegation tools call our fields, in lower case and without `_` or `-`. */
const OTHER_NAMES: Record<string, string[]> = {
  agents: ["tasks", "lanes", "subagents", "children"],
  sharedContext: ["context"],
  background: ["runinbackground", "async"],
  timeoutSeconds: ["timeout", "timeoutsecs", "timeoutsec"],
  id: ["name", "label", "key"],
  goal: ["prompt", "task", "instruction", "instructions", "assignment"],
  profile: ["subagenttype", "agenttype", "agent", "subagent", "role", "type"],
  contextMode: ["mode"],
  thinking: ["thinkinglevel", "effort", "reasoningeffort"],
  tools: ["allowedtools"],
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
  if (key === "readonly" && value === true) return ["toolPreset", "read-only"];
  if (key === "isolation" && value === "worktree") return ["worktree", true];
  if (key === "inheritcontext" && typeof value === "boolean") return ["contextMode", value ? "fork" : "isolated"];
  if (key === "context" && (value === "fork" || value === "fresh")) return ["contextMode", value];
}

/** A field that is given twice keeps its second name, and is reported. A second name for a lane is only a caption. */
function renamed(raw: Fields, known: readonly string[]): Fields {
  const fields = new Map(Object.entries(raw).filter(([written]) => known.includes(written)));
  for (const [written, given] of Object.entries(raw)) {
    const key = plainKey(written);
    if (known.includes(written) || CAPTIONS.includes(key)) continue;
    const meant = known.find((name) => plainKey(name) === key || OTHER_NAMES[name]?.includes(key));
    const [name, value] = translated(key, given) ?? [meant ?? written, given];
    if (isUnset(fields.get(name))) fields.set(name, value);
    else if (name !== "id") fields.set(written, given);
  }
  return Object.fromEntries(fields);
}

export function ourLane(raw: Fields): Fields {
  const lane = renamed(raw, [...LANE_FIELDS, "background"]);
  return lane.goal === undefined && raw.description ? { ...lane, goal: raw.description } : lane;
}

export const ourCall = (raw: Fields): Fields => renamed(raw, CALL_FIELDS);
