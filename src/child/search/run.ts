import { type ChildProcess, execFile, type StdioOptions, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { endProcessTree } from "../../processes/process-tree.ts";
import { findProgram } from "../../processes/programs.ts";
import type { Argument, Checked } from "./command.ts";
import { FILTER_OFF, FILTER_STAYS_ON, GIT_ENV } from "./git.ts";
import type { Step } from "./syntax.ts";
import { expandPaths } from "./words.ts";

interface Run {
  cwd: string;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
  onData: (data: Buffer) => void;
}

const locate = (name: string): string => findProgram(name, name === "rg" ? [join(getAgentDir(), "bin")] : []) ?? "";
const expand = (args: Argument[], cwd: string): string[] =>
  args.flatMap((arg) => (typeof arg === "string" ? expandPaths(arg, cwd) : locate(arg.program)));

/** Does what a shell would do with the steps, and gives its exit status. */
export async function runSteps(steps: Step<Checked>[], start: Run): Promise<number> {
  // GIT_CONFIG would point `git config`, and only that command, at another file.
  const run = { ...start, env: { ...start.env, ...GIT_ENV, GIT_CONFIG: undefined } };
  let status = 0;
  for (const { after, pipeline } of steps) {
    if (run.signal.aborted || after === (status === 0 ? "||" : "&&")) continue;
    const [first] = pipeline;
    status = first?.program === "cd" ? changeFolder(first, run) : await runPipeline(pipeline, run);
  }
  return status;
}

function changeFolder({ args, stderr }: Checked, run: Run): number {
  const [folder = ""] = expand(args, run.cwd);
  const exists = existsSync(`${resolve(run.cwd, folder)}/`);
  if (exists) run.cwd = resolve(run.cwd, folder);
  else if (stderr !== "dropped") run.onData(Buffer.from(`cd: ${folder}: No such directory\n`));
  return exists ? 0 : 1;
}

async function runPipeline(pipeline: Checked[], run: Run): Promise<number> {
  const { cwd, signal, onData } = run;
  const calls = pipeline.flatMap((call) => [call, ...call.args.filter((arg) => typeof arg !== "string")]);
  const missing = calls.find(({ program }) => !locate(program));
  if (missing) onData(Buffer.from(`The program ${missing.program} is not installed, or is not on PATH.\n`));
  if (missing) return 127;
  const argvs = await Promise.all(pipeline.map((call) => argumentsOf(call, run)));
  if (signal.aborted) return 1;
  // Each leads a process group, so that what find or xargs has started ends with it.
  const options = { cwd, env: { ...run.env, PWD: cwd }, detached: process.platform !== "win32", windowsHide: true };
  const children: ChildProcess[] = [];
  const endAll = (): Promise<unknown> => Promise.all(children.map((child) => endProcessTree(child, false)));
  signal.addEventListener("abort", endAll);
  try {
    // From the last to the first, so that each has its reader.
    for (const [index, call] of [...pipeline.entries()].reverse()) {
      const stdio: StdioOptions = [index === 0 ? "ignore" : "pipe", "pipe", "pipe"];
      const child = spawn(locate(call.program), argvs[index] ?? [], { ...options, argv0: call.program, stdio });
      connect(child, call, children.at(-1), onData);
      children.push(child);
    }
    await Promise.all(children.map((child) => new Promise((closed) => child.once("close", closed))));
    const [last] = children;
    return last?.signalCode ? 128 + constants.signals[last.signalCode] : (last?.exitCode ?? 1);
  } finally {
    signal.removeEventListener("abort", endAll);
    await endAll();
  }
}

function connect(writer: ChildProcess, call: Checked, reader: ChildProcess | undefined, onData: Run["onData"]): void {
  const endWriter = (): Promise<void> => endProcessTree(writer, false);
  for (const name of ["stdout", "stderr"] as const) {
    const output = writer[name];
    if (call[name] === "dropped") output?.resume();
    else if (!reader?.stdin || (name === "stderr" && call.stderr === "kept")) output?.on("data", onData);
    else {
      output?.pipe(reader.stdin, { end: false });
      // Node's pipes are sockets, whose closing a writer would report as an error. This stands in for SIGPIPE.
      reader.once("close", () => output?.unpipe().once("data", endWriter).resume());
    }
  }
  writer.on("error", (error) => onData(Buffer.from(`${error.message}\n`)));
  reader?.stdin?.on("error", () => {});
  writer.once("close", () => reader?.stdin?.end());
}

async function argumentsOf({ program, args, listSettings }: Checked, { cwd, env, signal }: Run): Promise<string[]> {
  if (!listSettings) return expand(args, cwd);
  const listing = expand(listSettings, cwd);
  const options = { cwd, env, signal, windowsHide: true };
  const listed = await promisify(execFile)(locate(program), listing, options).catch(() => undefined);
  // Without its filters the command may not run. The listing runs in its place, to show git's own complaint.
  if (!listed) return listing;
  const filters = [...new Set(listed.stdout.split("\n").flatMap((key) => /^filter\..*\./s.exec(key) ?? []))];
  // -c ends a key at its first "=", and bytes that are not UTF-8 cannot be passed back.
  if (filters.some((filter) => /[=\uFFFD]/.test(filter))) throw new Error(FILTER_STAYS_ON);
  return [...filters.flatMap((filter) => FILTER_OFF.flatMap((off) => ["-c", filter + off])), ...expand(args, cwd)];
}
