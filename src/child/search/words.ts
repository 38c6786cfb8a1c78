import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";

/** A word without its quotes. A NUL, which no argument can hold, marks each wildcard or `~` that is yet to expand. */
export type Word = string;

export const QUOTED = /'[^']*'|"(?:\\.|[^"\\])*"|\\./gs;
export const WILDCARD = /\0([*?]|\[[^\]]+\])/;
const QUOTED_OR_WILDCARD = new RegExp(`${QUOTED.source}|([*?]|\\[[\\w.!^-]+\\]|^~(?=/|$))`, "gs");
const EXPANSION = /`|\$[\w{([@*#?$!-]/;
const MAX_BRACE_WORDS = 256;

export const withoutWildcards = (word: Word): Word => word.replace(/\0(?!~)/g, "");

/** Keeps every position, so that what is found in the mask can be cut from the original. */
const maskQuoted = (text: string): string => text.replace(QUOTED, (quoted) => "_".repeat(quoted.length));

/** The words that a shell makes of one token, as far as it can without looking at any file. */
export function readWords(token: string): Word[] {
  // A backslash before a newline joins two lines, except in single quotes.
  const text = token.replace(QUOTED, (quoted) => {
    return quoted.startsWith("'") ? quoted : quoted.replace(/\\./gs, (pair) => (pair === "\\\n" ? "" : pair));
  });
  const expandable = text.replace(QUOTED, (quoted) => (quoted.startsWith('"') ? quoted.replace(/\\./gs, " ") : "'"));
  if (EXPANSION.test(expandable) || /\$_|\{\w+\.\.\w+\}/.test(maskQuoted(text))) {
    throw new Error("Variables, substitutions and ranges are not expanded. Put a literal $ or ` in single quotes.");
  }
  // A word such as --include=*.ts is a flag, and no file may stand in for it.
  return expandBraces(text)
    .map((word) => word.replace(QUOTED_OR_WILDCARD, (part, wildcard) => (wildcard ? `\0${part}` : unquote(part))))
    .map((word) => (word.startsWith("-") ? withoutWildcards(word) : word));
}

function unquote(quoted: string): string {
  if (quoted.startsWith("\\")) return quoted.slice(1);
  return quoted.startsWith("'") ? quoted.slice(1, -1) : quoted.slice(1, -1).replace(/\\(["\\$`])/g, "$1");
}

function expandBraces(word: string): string[] {
  const group = /\{([^{},]*,[^{}]*)\}/.exec(maskQuoted(word));
  if (!group?.[1]) return word === "" ? [] : [word];
  let start = group.index + 1;
  const words = group[1].split(",").flatMap(({ length }) => {
    const choice = word.slice(start, start + length);
    start += length + 1;
    return expandBraces(word.slice(0, group.index) + choice + word.slice(group.index + group[0].length));
  });
  if (words.length > MAX_BRACE_WORDS) throw new Error("The braces expand to too many words.");
  return words;
}

/** Not globSync, which drops a leading `./` and a trailing `/`, recurses at `**`, and under Bun throws at a file. */
export function expandPaths(word: Word, cwd: string): string[] {
  const path = word.replace("\0~", homedir);
  if (!WILDCARD.test(path)) return [path];
  let paths = [""];
  for (const [index, name] of path.split("/").entries()) {
    const folders = index === 0 ? paths : paths.map((parent) => `${parent}/`);
    paths = folders.flatMap((folder) => matchesIn(resolve(cwd, folder), name).map((entry) => folder + entry)).sort();
  }
  return paths.length === 0 ? [withoutWildcards(path)] : paths.map((match) => match.replace(/^[-+]/, "./$&"));
}

function matchesIn(folder: string, name: Word): string[] {
  if (!WILDCARD.test(name)) return existsSync(`${folder}/${name}`) ? [name] : [];
  const source = name.replace(/(\0\*)+|\0\?|\0\[[^\]]+\]|[$()*+.?[\\\]^{|}]/g, (part) => {
    if (!part.startsWith("\0")) return `\\${part}`;
    return part.endsWith("*") ? ".*" : part.slice(1).replace("?", ".").replace("[!", "[^");
  });
  try {
    const pattern = new RegExp(`^${name.startsWith(".") ? "" : "(?!\\.)"}${source}$`, "su");
    return readdirSync(folder).filter((entry) => pattern.test(entry));
  } catch {
    // A file, a folder that we may not read, or a range such as [z-a].
    return [];
  }
}
