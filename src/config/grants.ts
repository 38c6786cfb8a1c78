import { createHash } from "node:crypto";
import { TOOL_NAMES } from "../contract/profiles.ts";

const NEVER_GRANTED = [...TOOL_NAMES, "powershell", "codemode", "tool_search", "dede_*"];
const OTHER_NAMES = new Map([
  ["websearch", ["web_search"]],
  ["webfetch", ["web_fetch", "fetch_content"]],
]);
const LONGEST_MCP_NAME = 64;

/** Pi's name for `mcp:server/tool`, `mcp__server`, `ext:package/tool` and their like. Other names stay as they are. */
export function piToolName(written: string): string {
  const [, server, tool = "*"] = /^mcp(?::|__)(.+?)(?:(?:\/|__)(.+))?$/i.exec(written) ?? [];
  if (!server) return written.replace(/^ext:.+\//, "");
  const isAnyServer = server.endsWith("*") && tool === "*";
  const name = (isAnyServer ? `mcp__${server}` : `mcp__${server}__${tool}`).replace(/[^\w*]/g, "_");
  if (name.length <= LONGEST_MCP_NAME || name.includes("*")) return name;
  const hash = createHash("sha256").update(`${server}\0${tool}`).digest("hex").slice(0, 8);
  return `${name.slice(0, LONGEST_MCP_NAME - hash.length - 1)}_${hash}`;
}

/** A name, or a prefix and `*`. */
export const isToolPattern = (name: string): boolean => /^\w[\w.-]*\*?$/.test(name);

const keyOf = (name: string): string => name.toLowerCase().replace(/[^\w*]/g, "_");

/** Gives a search of `tools` by a name or a pattern, in any spelling. */
export function toolFinder(tools: readonly string[]): (written: string) => string[] {
  const byKey = Map.groupBy(tools, keyOf);
  return (written) => {
    const key = keyOf(piToolName(written));
    const pattern = key.includes("*") && new RegExp(`^${key.replace(/\*+/g, ".*")}$`);
    const keys = pattern
      ? [...byKey.keys()].filter((one) => pattern.test(one))
      : [key, ...(OTHER_NAMES.get(key) ?? [])];
    return keys.flatMap((one) => byKey.get(one) ?? []);
  };
}

/** The available tools that are granted and not denied, and the grants that name nothing that can be granted. */
export function matchGrants(
  grants: string[],
  denied: string[],
  available: string[],
): { tools: string[]; unmatched: string[] } {
  const barred = new Set(NEVER_GRANTED.flatMap(toolFinder(available)));
  const find = toolFinder(available.filter((tool) => !barred.has(tool)));
  const found = grants.map((grant) => (isToolPattern(piToolName(grant)) ? find(grant) : []));
  const withheld = new Set(denied.flatMap(find));
  return {
    tools: [...new Set(found.flat())].filter((tool) => !withheld.has(tool)),
    unmatched: grants.filter((_, at) => found[at]?.length === 0),
  };
}
