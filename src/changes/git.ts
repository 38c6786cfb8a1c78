import { spawn } from "node:child_process";
import { findProgram } from "../processes/programs.ts";
import { oneLine } from "../text/plain.ts";

export interface GitOptions {
  env?: Record<string, string>;
  input?: string;
  signal?: AbortSignal | undefined;
  /** Git is stopped once it has printed more, and the output is marked as cut. */
  maxBytes?: number;
  /** For commands that answer "no" with exit code 1. */
  mayDecline?: boolean;
}

export interface GitOutput {
  text: string;
  warnings: string;
  declined: boolean;
  cut: boolean;
}

export type Git = (args: string[], options?: GitOptions) => Promise<GitOutput>;

/** The mode that git gives to one. */
export const SUBMODULE = "160000";

/** Without these, git would run the person's programs or keep state of its own beside their index. */
export const QUIET_SETTINGS = {
  "core.hooksPath": "/dev/null",
  "core.fsmonitor": "false",
  "core.splitIndex": "false",
  "core.untrackedCache": "false",
  "gc.auto": "0",
};

/** These say how git is installed. The other GIT_ variables could aim it at another repository. */
const INSTALLATION = /^GIT_(EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+))$/;

/** Settles only once git has ended, so that the caller may remove what it was writing. */
export async function runGit(cwd: string, args: string[], options: GitOptions = {}): Promise<GitOutput> {
  const { signal, maxBytes = Number.POSITIVE_INFINITY } = options;
  signal?.throwIfAborted();
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_") || INSTALLATION.test(name));
  const env = { ...Object.fromEntries(inherited), LC_ALL: "C", GIT_OPTIONAL_LOCKS: "0", ...options.env };
  const git = findProgram("git");
  if (!git) throw new Error("git is not installed, or is not on PATH");
  const child = spawn(git, [...asFlags(QUIET_SETTINGS), ...args], { cwd, env, windowsHide: true });
  const stop = (): void => {
    child.kill();
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const chunks: Buffer[] = [];
  let bytes = 0;
  let warnings = "";
  child.stdout.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBytes) stop();
  });
  child.stderr.setEncoding("utf8").on("data", (text: string) => (warnings += text));
  // A git that stops reading gives its reason when it exits.
  child.stdin.on("error", () => {}).end(options.input);
  signal?.addEventListener("abort", stop);
  const ending = await new Promise<number | string | null>((resolve, reject) => {
    child.on("error", reject).on("close", (code, killedBy) => resolve(code ?? killedBy));
  }).finally(() => signal?.removeEventListener("abort", stop));
  signal?.throwIfAborted();
  const cut = bytes > maxBytes;
  const declined = ending === 1 && options.mayDecline === true;
  if (ending !== 0 && !cut && !declined) throw new Error(`git: ${oneLine(warnings, 600) || `ended with ${ending}`}`);
  return { text: Buffer.concat(chunks, Math.min(bytes, maxBytes)).toString(), warnings, declined, cut };
}

export const asFlags = (settings: Record<string, string>): string[] =>
  Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`]);

export const splitRecords = (text: string): string[] => text.split("\0").slice(0, -1);

export const joinRecords = (records: string[]): string => records.map((record) => `${record}\0`).join("");
