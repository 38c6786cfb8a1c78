import type { FindToolInput, GrepToolInput, LsToolInput } from "@earendil-works/pi-coding-agent";
import { shellWord } from "../../text/plain.ts";
import { inSubshell, quoteWord } from "./quoted.ts";

type Input = Partial<GrepToolInput & FindToolInput & LsToolInput>;

const TOOLS = {
  grep: { search: grepLine, limit: 100, unit: "matches", none: "No matches found" },
  find: { search: findLine, limit: 1000, unit: "results", none: "No files found matching pattern" },
  ls: { search: () => "ls -ALp | sort -f | sed 's|^|./|'", limit: 500, unit: "entries", none: "(empty directory)" },
};
const HAS_RG = "command -v rg >/dev/null";
const RG = "rg --no-config --hidden --glob '!.git'";
const FIND = `find "$place" -name .git -prune -o -name node_modules -prune -o -type f -print`;
const WILDCARDS: Record<string, string> = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]" };

/** Results begin with "./". Any other line is a complaint, which is a failure only if nothing was found. */
const REPORT = String.raw`/^--$/ { next }
!sub(/^\.\//, "") { print; failed = 1; next }
(!context || /^[^:]*:[0-9]+:/) && ++count > limit { print "\n[" limit " " unit " limit reached. Use limit=" 2 * limit " for more]"; exit }
unit == "matches" && !context { sub(/:[0-9]+:/, "& ") }
length > 600 { $0 = substr($0, 1, 600) "... [truncated]" }
(bytes += length + 1) > 50000 { print "\n[50KB limit reached]"; exit }
{ print }
END { if (!bytes && failed) exit 2; if (!bytes) print none }`;

const whole = (value: unknown, least: number): number => Math.min(Math.max(least, Math.floor(Number(value) || 0)), 1e9);

/** Shell text that does the job of Pi's grep, find or ls tool on any machine. */
export function searchLineFor(tool: keyof typeof TOOLS, input: Input): string {
  const { search, limit, unit, none } = TOOLS[tool];
  if (Object.values(input).some((value) => String(value).includes("\0"))) throw new Error("An argument holds a NUL.");
  const path = (input.path || ".").replace(/^-/, "./-").replace(/^~(?=\/|$)/, "\0~");
  const settings = { limit: whole(input.limit ?? limit, 1), context: whole(input.context, 0), unit, none };
  const variables = Object.entries(settings).map(([name, value]) => `-v ${shellWord(`${name}=${value}`)}`);
  return inSubshell([
    `target=${quoteWord(path)}; place=.`,
    `[ -e "$target" ] || { printf 'Path not found: %s\\n' "$target" >&2; exit 1; }`,
    tool === "grep" ? `[ -d "$target" ] || { place=./\${target##*/}; target=$(dirname "$target"); }` : "",
    `cd "$target" && { ${search(input)}; } 2>&1 | awk ${variables.join(" ")} ${shellWord(REPORT)}`,
  ]);
}

function grepLine({ pattern = "", glob, ignoreCase, literal, context }: Input): string {
  const flags = `-nH${ignoreCase ? "i" : ""}${literal ? "F" : ""} -C ${whole(context, 0)} -e ${shellWord(pattern)}`;
  const rgGlob = glob ? `--glob ${shellWord(glob.replace(/^(!?)(\.\/)+/, "$1"))}` : "";
  const only = glob ? `| grep -E${glob.startsWith("!") ? "v" : ""} ${globRegex(glob.replace(/^!/, ""))}` : "";
  // Perl's patterns are the nearest to rg's, but only GNU grep has them.
  const dialect = literal ? "" : "$(echo x | grep -qP x 2>/dev/null && echo -P || echo -E)";
  return `if ${HAS_RG}; then ${RG} ${rgGlob} ${flags} "$place"
else ${FIND} ${only} | tr '\\n' '\\0' | xargs -0 grep -I ${dialect} ${flags} -- /dev/null; fi`;
}

/** rg lists only files, so the folders are taken from their paths. */
function findLine({ pattern = "" }: Input): string {
  const withFolders = `awk -F/ '{ path = "./"; for (i = 2; i < NF; i++) if (!seen[path = path $i "/"]++) print path; print }'`;
  return `if ${HAS_RG}; then ${RG} --no-require-git --files .; else ${FIND}; fi | ${withFolders} |
grep -E${pattern === pattern.toLowerCase() ? "i" : ""} ${globRegex(pattern || "*")}`;
}

/** A glob with no "/" matches a name at any depth. */
function globRegex(given: string): string {
  const glob = given.replace(/^(\.\/)+/, "");
  const convert = (text: string): string =>
    text.replace(/\*\*\/?|\\.|\[[^\]]+\]|\{[^{}]*\}|[*?.+^$|(){}[\\]/g, (part) => {
      if (/^\{./.test(part)) return `(${part.slice(1, -1).split(",").map(convert).join("|")})`;
      return WILDCARDS[part] ?? (part.length > 1 ? part.replace(/^\[!/, "[^") : `\\${part}`);
    });
  return shellWord(`${glob.includes("/") ? "^\\./" : "/"}${convert(glob)}/?$`);
}
