import { isWritingTool, PRESET_TOOLS, TOOL_NAMES } from "../contract/profiles.ts";
import { isToolPattern, piToolName, toolFinder } from "./grants.ts";

export interface RolePower {
  /** Of the seven built-in tools. `bash` is here only beside `edit` or `write`. */
  tools: string[];
  /** It asked for bash but cannot write, so it gets the shell-less git and search. */
  readsDiff: boolean;
  /** Other tools' names and `prefix*` patterns. */
  grants: string[];
  denied: string[];
  /** False only if it states no tools and no limits. */
  statesLimits: boolean;
  /** It says that it does not write, so no granted tool may make it a writer. */
  forbidsWriting: boolean;
  passedOver: string[];
}

/** Every value that the file gives under these keys, which are in lower case with no `-` or `_`. */
export type Values = (...keys: string[]) => unknown[];

export const isOn = (value: unknown): boolean => /^(true|yes|on|1)$/i.test(String(value));
export const isOff = (value: unknown): boolean => /^(false|no|off|0)$/i.test(String(value));

const SPELLINGS = new Map(
  Object.entries({ glob: "find", list: "ls", shell: "bash", multiedit: "edit", patch: "edit", apply_patch: "edit" }),
);
const findBuiltIn = toolFinder(TOOL_NAMES);
const spelled = (name: string): string =>
  SPELLINGS.get(name.toLowerCase()) ?? piToolName(name).replace(/^(all|true|inherit)$/i, "*");
const isBuiltIn = (name: string): boolean => TOOL_NAMES.some((tool) => tool === name.toLowerCase());
const isMap = (value: unknown): value is object => value instanceof Object && !Array.isArray(value);

/** The names in a string, a list or a map. One that is taken away begins with "-". */
function namesIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(namesIn);
  if (isMap(value)) return Object.entries(value).map(([name, on]) => (isOn(on) ? "" : "-") + spelled(name));
  const words =
    String(value ?? "")
      .replaceAll("!", "-")
      .match(/[^\s,;|()[\]"'“”‘’`]+(?: ?\([^)]*\)?)?/g) ?? [];
  // "All tools except Edit, Write"
  const except = words.findIndex((word) => /^(except|without|not?):?$/i.test(word));
  return words
    .map((word, at) => (except >= 0 && at > except ? `-${word}` : word))
    .filter((word, at) => at !== except && !/^(none|false)$/i.test(word));
}

/** OpenCode's and pi-subagents' rules, as pairs. A rule for only some paths or commands has no plain effect. */
function effectsIn(block: unknown): [tool: string, effect: unknown][] {
  if (isMap(block)) return Object.entries(block);
  if (!Array.isArray(block)) return [["*", block]];
  return block.map(Object).map(({ action, resource = "*", effect }) => [String(action), resource === "*" && effect]);
}

function refusedByRules(blocks: unknown[], asked: string[]): string[] {
  const effects = new Map(blocks.flatMap(effectsIn).map(([tool, effect]) => [spelled(tool), effect]));
  const ruled = [...effects.keys()].filter((tool) => tool !== "*");
  const covered = ruled.flatMap(toolFinder(asked));
  const unruled = effects.get("*") === "deny" ? asked.filter((name) => !covered.includes(name)) : [];
  // A granted tool runs with no question and no path check, so it needs a plain "allow".
  const isRefused = (tool: string): boolean =>
    isBuiltIn(tool) ? effects.get(tool) === "deny" : effects.get(tool) !== "allow";
  return [...ruled.filter(isRefused), ...unruled];
}

export function rolePower(values: Values): RolePower {
  const lists = values("tools", "allowedtools");
  if (lists.length > 1) throw new Error("it lists its tools twice: keep only `tools`");
  const [list = "*"] = lists;
  const entries = namesIn(list);
  // A map starts from the read-only tools, unless it has `"*": false`.
  const hasDefaults = isMap(list) ? !entries.includes("-*") : entries.map(spelled).includes("*");
  const named = entries.map(spelled).filter((name) => !/^-|^\*$/.test(name));
  const asked = [...named, ...(hasDefaults ? PRESET_TOOLS["read-only"] : [])];
  const blocks = values("permission", "permissions");
  // A limit on part of a tool, such as Edit(*.env), cannot be kept, so the whole tool goes.
  const refused = [
    ...entries.filter((name) => name.startsWith("-") && name !== "-*"),
    ...values("disallowedtools", "excludetools").flatMap(namesIn),
    ...refusedByRules(blocks, asked),
  ].map((name) => spelled(name.replace(/^-+| ?\(.*/gs, "")));

  const lost = refused.flatMap(findBuiltIn);
  const forbidsWriting =
    blocks.length > 0 ||
    lost.some((tool) => tool === "edit" || tool === "write") ||
    !values("readonly").every(isOff) ||
    values("permissionmode", "sandboxmode", "acceptancerole").some((mode) => /plan|read.?only/i.test(String(mode)));
  const left = TOOL_NAMES.filter((tool) => !lost.includes(tool) && asked.some((name) => name.toLowerCase() === tool));
  const writes = !forbidsWriting && (left.includes("edit") || left.includes("write"));
  const readsDiff = !writes && left.includes("bash");
  // Its shell would have searched too.
  const searches = readsDiff ? ["grep", "find", "ls"].filter((tool) => !lost.includes(tool)) : [];
  const kept = [...left.filter((tool) => writes || !isWritingTool(tool)), ...searches];
  const others = [...new Set(asked.filter((name) => !isBuiltIn(name)))];
  return {
    tools: TOOL_NAMES.filter((tool) => kept.includes(tool)),
    readsDiff,
    grants: others.filter(isToolPattern),
    denied: [...new Set(refused.filter((name) => !isBuiltIn(name)))],
    statesLimits: lists.length > 0 || refused.length > 0 || forbidsWriting,
    forbidsWriting,
    passedOver: others.filter((name) => !isToolPattern(name)),
  };
}
