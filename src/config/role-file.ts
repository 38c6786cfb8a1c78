import { basename } from "node:path";
import { parseFrontmatter } from "@earendil-works/pi-coding-agent";
import { TURN_SECONDS } from "../contract/limits.ts";
import { THINKING_LEVELS, type Thinking } from "../contract/profiles.ts";
import { headBytes, messageOf, oneLine, plainText } from "../text/plain.ts";
import { isOff, isOn, type RolePower, rolePower, type Values } from "./role-power.ts";

export interface RoleFile extends RolePower {
  /** A token of at most 64 bytes. Match it in any case. */
  name: string;
  description: string;
  text: string;
  path: string;
  model?: string;
  thinking?: Thinking;
  contextMode?: "fork" | "isolated";
  timeoutSeconds?: number;
  worktree?: boolean;
}

const BYTES = { name: 64, description: 4096, text: 32 * 1024 };
// It must hold every key that is read, or a loose description would swallow a limit.
const KNOWN_KEY =
  /^[\s"']*(name|description|[\w-]*tools|permission[\w-]*|read[_-]?only|(sandbox|prompt|system)[\w-]*|acceptance[\w-]*|model|thinking[\w-]*|[\w-]*effort|(default|inherit)[\w-]+|context[_-]?mode|timeout[\w-]*|isolation|worktree|disabled?|enabled|mode|colou?r|temperature|skills|extensions|hooks|max[\w-]+)["']?\s*:/i;

/** Values such as `*` and `@smol` are not YAML unless they are quoted. */
const quoteBareValues = (source: string): string =>
  source.replace(
    /^([\w-]+: +| *- +)([*@].*)$/gm,
    (_, key: string, value: string) => key + JSON.stringify(value.trim()),
  );

/** Nor is a description that holds a colon and a space, so take it as plain text up to the next known key. */
function quoteDescription(source: string): string {
  const lines = source.split("\n");
  const start = lines.findIndex((line) => /^description *:/i.test(line));
  const end = lines.findIndex((line, at) => at > start && (KNOWN_KEY.test(line) || line.startsWith("---")));
  if (start < 0) return source;
  const description = lines
    .slice(start, end)
    .join("\n")
    .replace(/^[^:]*:\s*([|>][+-]?\s)?/, "");
  // Blank lines keep the line numbers of any other error true.
  return lines
    .fill("", start, end)
    .with(start, `description: ${JSON.stringify(description)}`)
    .join("\n");
}

function split(file: string): { values: Values; body: string } {
  const source = plainText(file);
  const start = source.search(/\S/);
  const end = source.indexOf("\n---", start);
  if (!source.startsWith("---", start)) throw new Error("it has no front matter: begin it with a line of ---");
  if (end < 0) throw new Error("its front matter is not closed: end it with a line of ---");
  // The opening fence moves to a line before the first, so that YAML counts lines as the person's editor does.
  const head = `---\n${source.slice(0, end + 4).replace(/[^\S\n]*-+/, "")}`.replace(/\t|\u00a0/g, " ");
  let fault = "";
  for (const attempt of [head, quoteBareValues(head), quoteBareValues(quoteDescription(head))]) {
    try {
      const { frontmatter } = parseFrontmatter(attempt);
      const byKey = Map.groupBy(Object.entries(frontmatter), ([key]) => key.toLowerCase().replace(/[\s_-]/g, ""));
      const values: Values = (...keys) => keys.flatMap((key) => byKey.get(key) ?? []).map(([, value]) => value);
      return { values, body: source.slice(end).replace(/^\n-+/, "").trim() };
    } catch (error) {
      fault = oneLine(messageOf(error).replace(/:?\n.*/s, ""));
    }
  }
  throw new Error(`its front matter is not valid YAML: ${fault}`);
}

const token = (text: string): string =>
  headBytes((text.normalize().match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]*/gu) ?? []).join("-"), BYTES.name);

/** Throws why the file cannot be a role. A disabled one needs nothing but its name. */
export function parseRole(file: string, path: string): RoleFile | { name: string; isDisabled: true } {
  const { values, body } = split(file);
  const isScalar = (value: unknown): boolean => !(value instanceof Object);
  const text = (...keys: string[]): string => {
    const given = values(...keys).flat();
    return String(given.find(isScalar) ?? "").trim();
  };
  const name = token(text("name")) || token(basename(path).replace(/\.md$/i, ""));
  if (!name) throw new Error("it has no name: add `name:`");
  if (values("disable", "disabled").some(isOn) || values("enabled").some(isOff)) return { name, isDisabled: true };
  const description = oneLine(text("description"), BYTES.description);
  if (!description) throw new Error("it has no description: add `description:` and a line of text");

  const role: RoleFile = { name, description, text: headBytes(body, BYTES.text), path, ...rolePower(values) };
  if (role.text !== body) role.passedOver.push("text after the first 32 KiB");
  const model = oneLine(text("model").replace(/[,#].*/s, ""));
  if (model && model.toLowerCase() !== "inherit") role.model = model;
  const level = text("thinking", "thinkinglevel", "effort", "reasoningeffort").toLowerCase();
  const thinking = isOff(level) || level === "none" ? "off" : THINKING_LEVELS.find((known) => known === level);
  if (thinking) role.thinking = thinking;
  const context = text("contextmode", "defaultcontext", "inheritcontext").toLowerCase();
  if (context === "fork" || isOn(context)) role.contextMode = "fork";
  if (context === "isolated" || context === "fresh" || isOff(context)) role.contextMode = "isolated";
  const seconds = Number(text("timeoutseconds")) || Number(text("timeoutms")) / 1000;
  if (seconds > 0) role.timeoutSeconds = Math.min(Math.max(Math.round(seconds), TURN_SECONDS.min), TURN_SECONDS.max);
  const isolation = text("worktree", "isolation").toLowerCase();
  if (isolation) role.worktree = isolation === "worktree" || isOn(isolation);
  return role;
}
