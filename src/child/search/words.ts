import { globSync } from "node:fs";
import { homedir } from "node:os";
import { parse } from "shell-quote";

const QUOTED = /'[^']*'|"(?:\\.|[^"\\])*"|\\./gs;
const EXPANSION = /`|\$[\w{([@*#?$!-]/;
const MAX_BRACE_WORDS = 256;

/**
 * The words that a shell would pass on. shell-quote removes the quoting, but it lets backticks, newlines and open
 * quotes through and forgets which wildcards were quoted, so those are found here first.
 */
export function splitWords(command: string, cwd: string): string[] {
  // A backslash before a newline joins two lines, except in single quotes.
  const line = command.trimStart().replace(QUOTED, (text) => {
    return text.startsWith("'") ? text : text.replace(/\\./gs, (pair) => (pair === "\\\n" ? "" : pair));
  });
  const bare = maskQuoted(line).trimEnd();
  const expandable = line.replace(QUOTED, (text) => (text.startsWith('"') ? text.replace(/\\./gs, " ") : "'"));
  if (line.includes("\0")) throw new Error("The command holds a NUL character.");
  if (/['"\\]/.test(bare)) throw new Error("A quote or escape is left open.");
  if (EXPANSION.test(expandable) || /\$_/.test(bare)) {
    throw new Error("Variables and substitutions are not expanded. Put a literal $ or ` in single quotes.");
  }
  if (/[\n\r\v\f]/.test(bare)) throw new Error("A new line would begin a second command.");
  if (/(^|[ \t])#/.test(bare)) throw new Error("An unquoted # would begin a comment. Quote it or leave it out.");
  const operator = /[|&;<>()]+/.exec(bare);
  if (operator) throw new Error(`The shell operator ${operator[0]} is not available.`);

  return [...bare.matchAll(/[^ \t]+/g)]
    .flatMap((match) => expandBraces(line.slice(match.index, match.index + match[0].length)))
    .flatMap((word) => expandPaths(word, cwd));
}

/** Keeps every position, so that what is found in the mask can be cut from the original. */
function maskQuoted(text: string): string {
  return text.replace(QUOTED, (quoted) => "_".repeat(quoted.length));
}

function unquote(text: string): string {
  // The empty quotes keep a leading `#` from reading as a comment.
  const [word = ""] = parse(`''${text}`);
  return typeof word === "string" ? word : "pattern" in word ? word.pattern : text;
}

function expandBraces(word: string): string[] {
  const group = /\{([^{}]*,[^{}]*)\}/.exec(maskQuoted(word));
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

function expandPaths(word: string, cwd: string): string[] {
  const home = /^~(\/|$)/.test(word) ? homedir() : "";
  const rest = home ? word.slice(1) : word;
  const text = home + unquote(rest);
  // A word such as --include=*.ts is a flag, and no file may stand in for it.
  if (text.startsWith("-") || !/[*?[]/.test(maskQuoted(rest))) return [text];
  const pattern = home + rest.replace(QUOTED, (quoted) => unquote(quoted).replace(/[*?[({]/g, "[$&]"));
  const names = globSync(pattern, { cwd }).sort();
  return names.length === 0 ? [text] : names.map((name) => (name.startsWith("-") ? `./${name}` : name));
}
