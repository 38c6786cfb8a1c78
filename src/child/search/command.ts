import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { promisify } from "node:util";
import { acceptedForms, checkFlags, GIT_COMMANDS, type SearchProgram } from "./flags.ts";
import { splitWords } from "./words.ts";

export interface SearchCommand {
  program: SearchProgram;
  args: string[];
  /** To be laid over this process's environment. */
  env: Record<string, string>;
}

/** Each of these would let a repository's own configuration write or start a program. */
const GIT_SETTINGS = [
  "core.fsmonitor=",
  `core.hooksPath=${devNull}`,
  // `git diff` rewrites the index in spite of --no-optional-locks.
  "diff.autoRefreshIndex=false",
  "diff.submodule=short",
  "status.submoduleSummary=false",
  // With "remerge", -m runs merge drivers.
  "log.diffMerges=separate",
  "log.showSignature=false",
  // A configured format can ask for a signature check too.
  "gpg.program=",
  "gpg.ssh.program=",
  "gpg.x509.program=",
];

/** Turns a command line into an argv that only reads, to be run in `cwd` with no shell and no stdin. */
export async function readSearchCommand(
  command: string,
  programs: readonly SearchProgram[],
  cwd: string,
): Promise<SearchCommand> {
  try {
    const [name, ...args] = splitWords(command, cwd);
    const program = programs.find((allowed) => allowed === name);
    if (!program) throw new Error(name ? `The program ${name} is not available.` : "The command is empty.");
    if (program === "git") return await readGit(args, cwd);
    checkFlags(program, args);
    return { program, args: program === "rg" ? ["--no-config", ...args] : args, env: {} };
  } catch (cause) {
    throw new Error(`${cause instanceof Error ? cause.message : cause} ${acceptedForms(programs)}`, { cause });
  }
}

async function readGit(words: string[], cwd: string): Promise<SearchCommand> {
  const place: string[] = [];
  while (words[0] === "--no-pager" || words[0] === "-C") {
    if (words[0] === "-C") place.push(...words.splice(0, 2));
    else words.shift();
  }
  const [command = "", ...args] = words;
  if (!GIT_COMMANDS.includes(command)) throw new Error(`\`${`git ${command}`.trim()}\` is not available.`);
  checkFlags(command === "status" ? "git status" : "git", args);
  if (args.some((arg) => /^--(format|pretty)=.*%[-+ ]?G/s.test(arg))) throw new Error("A %G format would start gpg.");

  const settings = [...GIT_SETTINGS, ...(await filterOverrides(place, cwd))].flatMap((setting) => ["-c", setting]);
  // Looking for changes inside a submodule starts another git, under that submodule's configuration.
  const guards = ["--ignore-submodules=dirty", ...(command === "status" ? [] : ["--no-ext-diff", "--no-textconv"])];
  return {
    program: "git",
    args: [...place, "--no-pager", "--no-optional-locks", ...settings, command, ...guards, ...args],
    // A partial clone fetches missing objects. A git too old for the first variable is left with no transport.
    env: { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" },
  };
}

/** No switch turns filters off, and .git/info/attributes outranks --attr-source, so each one is emptied by name. */
async function filterOverrides(place: readonly string[], cwd: string): Promise<string[]> {
  const { stdout } = await promisify(execFile)("git", [...place, "config", "--list", "--name-only", "-z"], {
    cwd,
    // GIT_CONFIG would point `git config`, and only that command, at another file.
    env: { ...process.env, GIT_CONFIG: undefined },
    timeout: 10_000,
  });
  const filters = new Set(stdout.split("\0").flatMap((key) => /^filter\..*\./s.exec(key) ?? []));
  return [...filters].flatMap((filter) => {
    // -c ends a key at its first "=", and bytes that are not UTF-8 cannot be passed back.
    if (/[=\uFFFD]/.test(filter)) throw new Error("This repository has a git filter that cannot be switched off.");
    return ["clean=", "smudge=", "process=", "required=false"].map((setting) => filter + setting);
  });
}
