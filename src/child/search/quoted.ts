import type { Search } from "../../contract/identity.ts";
import { shellWord } from "../../text/plain.ts";
import { type Argument, type Checked, checkSearch } from "./command.ts";
import { FILTER_OFF, FILTER_STAYS_ON, GIT_ENV } from "./git.ts";
import { WILDCARD } from "./words.ts";

/** A relative entry of PATH would find programs in the project. */
const OWN_PATH = `kept=; IFS=:; set -f
for entry in $(printf %s "$PATH"); do case $entry in /*) kept=$kept:$entry;; esac; done
PATH=\${kept#:}; PATH=\${PATH:-/usr/bin:/bin}; set +fe; unset IFS CDPATH GIT_CONFIG`;

/** Prints what must go before a glob so that none of its matches is a flag. */
const LEAD = `lead() { for name in "$@"; do case $name in [-+]*) printf ./; break;; esac; done; }`;

const GIT_VARIABLES = Object.entries(GIT_ENV).map(([name, value]) => `${name}=${value}`);
/** Takes the names of git's settings, one a line, and then git's arguments. zsh would not split a bare $keys. */
const UNFILTERED_GIT = `unfiltered_git() (keys=$1; shift; set -f; IFS='\n'
for key in $(printf %s "$keys"); do case $key in
filter.*=*) echo ${shellWord(FILTER_STAYS_ON)} >&2; exit 1;;
filter.*.*) set -- ${FILTER_OFF.map((off) => `-c "\${key%.*}.${off}"`).join(" ")} "$@";;
esac; done
env ${GIT_VARIABLES.join(" ")} git "$@")`;

/** In a subshell, so that a shell which lives on keeps its folder, its variables and its input. */
export const inSubshell = (lines: string[]): string => `(${[OWN_PATH, ...lines].join("\n")}\n) </dev/null`;

/** The checked command as text for a POSIX shell on any machine. It throws what the local tool would refuse. */
export function quotedSearch(command: string, search: Search): string {
  const steps = checkSearch(command, search);
  const parts = steps.flatMap(({ after, pipeline }) => [after, pipeline.map(quoteCommand).join(" | ")]);
  const text = parts.slice(1).join(" ");
  const functions = [text.includes("$(lead ") && LEAD, text.includes("unfiltered_git ") && UNFILTERED_GIT];
  return inSubshell([...functions.filter((definition) => definition !== false), text]);
}

function quoteCommand({ program, args, listSettings, stdout, stderr }: Checked): string {
  const words = args.map(quoteWord).join(" ");
  const errors = { kept: "", merged: " 2>&1", dropped: " 2>/dev/null" }[stderr];
  const redirects = errors + (stdout === "dropped" ? " >/dev/null" : "");
  if (program === "cd") return `cd -- ${words}${redirects}`;
  // env passes over functions, and over builtins, of which printf and test can be made to run commands.
  if (!listSettings) return `env ${shellWord(program)} ${words}${redirects}`;
  return `{ keys=$(env git ${listSettings.map(quoteWord).join(" ")}) && unfiltered_git "$keys" ${words}; }${redirects}`;
}

export function quoteWord(word: Argument): string {
  if (typeof word !== "string") return shellWord(word.program);
  if (word.startsWith("\0~")) return `"$HOME"${quoteWord(word.slice(2))}`;
  // Splitting leaves the wildcards at the odd places.
  const parts = word.split(WILDCARD).map((part, index) => (index % 2 === 1 ? part : part && shellWord(part)));
  const text = parts.join("") || "''";
  return /^[\0+]/.test(word) && parts.length > 1 ? `"$(lead ${text})"${text}` : text;
}
