import type { Search } from "../../contract/identity.ts";
import { messageOf } from "../../text/plain.ts";
import { acceptedForms, FLAGS, readFlags, readValue } from "./flags.ts";
import { checkGit, GIT_FLAGS } from "./git.ts";
import { type Command, parseSteps, type Step } from "./syntax.ts";
import { WILDCARD, type Word, withoutWildcards } from "./words.ts";

/** An argument, or the name of a program that find or xargs is to start. */
export type Argument = Word | { program: string };
type Call = { program: string; args: Argument[]; listSettings?: Word[] };
export type Checked = Call & Omit<Command, "words">;

/** No argument makes these write or start a program. */
const PLAIN = ["echo", "printf", "true", "false", "basename", "dirname"];
const INSPECTING = ["test", "[", "stat", "du", "realpath"];
/** To these, any number of operands are only names to read. */
const STARTABLE = [...PLAIN, "ls", "stat", "du", "rg", "grep", "cat", "head", "tail", "wc", "nl", "cut", "sed"];

// GNU and BSD sed disagree on whether a delimiter in brackets ends a pattern, so brackets may hold none.
const upTo = (end: string): string => String.raw`(\\.|\[(?!\^\])[^\]\[\\\n${end}]+\]|[^\[\\\n${end}])*[${end}]`;
const SED_ADDRESS = String.raw`(\+?\d+|\$|/${upTo("/")})`;
const SED_ACTION = ["[pqd=]", ...[..."/|#"].map((end) => `s[${end}]${upTo(end)}${upTo(end)}[gp]*`)].join("|");
const SED_SCRIPT = new RegExp(`^( *(${SED_ADDRESS}(, ?${SED_ADDRESS})? ?)?(${SED_ACTION})(;|$))+$`);

/** Turns a command line into pipelines that only read. It looks at no file, so they can run on any machine. */
export function checkSearch(line: string, { tool, programs }: Search): Step<Checked>[] {
  try {
    const steps = parseSteps(line);
    const first = steps[0]?.pipeline[0]?.words ?? [];
    // A tool named git is given "diff HEAD" as often as "git diff HEAD".
    const isProgram = ["git", "cd", "pwd", ...PLAIN, ...INSPECTING, ...Object.keys(FLAGS)].includes(first[0] ?? "");
    if (tool === "git" && (!isProgram || Object.hasOwn(GIT_FLAGS, first[0] ?? ""))) first.unshift("git");
    const check = ({ words, ...outputs }: Command): Checked => ({ ...checkCall(words, programs), ...outputs });
    return steps.map(({ after, pipeline }) => {
      if (pipeline.length > 1 && pipeline.some(({ words }) => words[0] === "cd")) throw new Error("cd takes no pipe.");
      return { after, pipeline: pipeline.map(check) };
    });
  } catch (cause) {
    throw new Error(`${messageOf(cause)} ${acceptedForms(programs)}`, { cause });
  }
}

function checkCall([program = "", ...words]: Word[], programs: Search["programs"]): Call {
  const canRead = programs.includes("git");
  const isListed = programs.some((name) => name === program);
  if (PLAIN.includes(program) || (canRead && INSPECTING.includes(program))) return { program, args: words };
  if (program === "pwd") return { program, args: ["-L", ...readFlags(program, words, "-L -P").args] };
  if (program === "cd" && (words.length !== 1 || /^(-|$)/.test(words.join()))) throw new Error("cd needs one folder.");
  if (program === "cd") return { program, args: words.map(withoutWildcards) };
  if (isListed && program === "ls") return { program, args: words };
  if (isListed && program === "git") return { program, ...checkGit(words) };
  if (isListed && program === "find") return { program, args: checkFind(words, programs) };
  if (!Object.hasOwn(FLAGS, program) || (!isListed && ["rg", "find"].includes(program))) {
    throw new Error(`The program ${withoutWildcards(program)} is not available.`);
  }
  if (program === "xargs") return { program, args: checkXargs(words, programs) };
  // A grep that the child was not given is still a filter for pipes.
  return { program, args: checkReader(program, words, isListed || (canRead && program !== "grep")) };
}

function checkReader(program: string, words: Word[], mayReadFiles: boolean): Word[] {
  const { args, flags, options, operands } = readFlags(program, words);
  const scripts = flags.flatMap((flag) => /(?<=^(?:-e|--regexp)=).*/s.exec(flag) ?? []);
  const files = program === "tr" ? [] : [...operands];
  if (["sed", "grep"].includes(program) && scripts.length === 0) scripts.push(...files.splice(0, 1));
  const hasGlob = operands.some((word) => WILDCARD.test(word));
  const findsFiles = program === "grep" && flags.some((flag) => /^(-[rRf]|--recursive|--file=)/.test(flag));
  if (!mayReadFiles && (files.length > 0 || hasGlob || findsFiles)) throw new Error(`${program} may read only a pipe.`);
  if (program === "uniq" && (files.length > 1 || hasGlob)) throw new Error("uniq would write to a second file.");
  if (program === "tail" && files.some((file) => /^\+\w*f$/i.test(file))) throw new Error("tail may not follow.");
  if (program === "sed" && !scripts.every((script) => SED_SCRIPT.test(script) && !script.includes("\0"))) {
    throw new Error("sed takes only quoted p, d, q, = and s/a/b/g commands, with line numbers or /patterns/.");
  }
  // BSD programs take a flag that follows an operand for a file, which uniq would write, or for the script of sed.
  if (program === "sed" || program === "uniq") return [...options, "--", ...operands];
  return program === "rg" ? ["--no-config", ...args] : args;
}

function checkFind(words: Word[], programs: Search["programs"]): Argument[] {
  const known = FLAGS.find?.split(/\s+/) ?? [];
  const args: Argument[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    args.push(word);
    if (word === "-exec") {
      const end = words.findIndex((next) => next === ";" || next === "+");
      if (end < 0 || (words[end] === "+" && words[end - 1] !== "{}")) throw new Error("End -exec with {} + or \\;.");
      args.push(...checkStarted(words.splice(0, end), programs), ...words.splice(0, 1));
    } else if (known.includes(`${word}=`)) args.push(readValue("find", word, words.shift()));
    else if (word.startsWith("-") && (!known.includes(word) || word.endsWith("="))) {
      throw new Error(`The flag ${word} is not allowed for find.`);
    }
  }
  return args;
}

function checkXargs(words: Word[], programs: Search["programs"]): Argument[] {
  const start = words.findIndex((word, index) => !word.startsWith("-") && !/^-[dILn]$/.test(words[index - 1] ?? ""));
  const { options, flags } = readFlags("xargs", start < 0 ? words : words.slice(0, start));
  // Any other placeholder could be a part of a flag that we have checked.
  if (flags.some((flag) => flag.startsWith("-I") && flag !== "-I={}")) throw new Error("xargs -I takes only {}.");
  return [...options, ...checkStarted(start < 0 ? ["echo"] : words.slice(start), programs)];
}

/** A command that is completed with names which we never see. After `--`, none of them can be a flag. */
function checkStarted([program = "", ...words]: Word[], programs: Search["programs"]): Argument[] {
  if (!STARTABLE.includes(program)) throw new Error(`find and xargs may not start ${withoutWildcards(program)}.`);
  if (words.some((word) => WILDCARD.test(word))) throw new Error(`Quote the wildcards in the arguments of ${program}.`);
  checkCall([program, ...words, "{}"], programs);
  if (!FLAGS[program]) return [{ program }, ...words];
  const { options, operands } = readFlags(program, words);
  const inner = [...options, ...operands.filter((word) => word !== "{}")];
  if (inner.some((word) => word.includes("{}"))) throw new Error("{} may stand only for a whole file name.");
  return [{ program }, ...(program === "rg" ? ["--no-config"] : []), ...options, "--", ...operands];
}
