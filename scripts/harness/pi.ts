import { spawn } from "node:child_process";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { compiledPi } from "./compiled.ts";
import { piPackage, repository } from "./places.ts";
import { exitOf, Pi, type PiEvent } from "./rpc.ts";
import type { Sandbox } from "./sandbox.ts";

export { Pi, type PiEvent };

interface LaunchOptions {
  /** Added to the sandbox's environment. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Runs Pi's compiled binary, with no Node on its PATH unless `env` gives another. */
  compiled?: boolean;
}

export interface PiOptions extends LaunchOptions {
  args?: string[];
  /** This package by default; `[]` for bare Pi. */
  extensions?: string[];
  /** `false` leaves `events` empty, for long runs. */
  keepEvents?: boolean;
}

export const extensionEntry = join(repository, "src", "index.ts");

export function piCommand(): [node: string, cli: string] {
  return [process.execPath, piPackage().cli];
}

/** Runs one Pi command to its end, with exactly these arguments. */
export async function runPi(sandbox: Sandbox, args: string[], options: LaunchOptions = {}) {
  const child = launch(sandbox, args, options);
  // Print mode reads a piped stdin to its end before it starts.
  child.stdin.end();
  const [stdout, stderr, { exitCode }] = await Promise.all([text(child.stdout), text(child.stderr), exitOf(child)]);
  return { stdout, stderr, exitCode };
}

export async function startPi(sandbox: Sandbox, options: PiOptions = {}): Promise<Pi> {
  const { args = [], extensions = [extensionEntry], keepEvents = true } = options;
  const child = launch(sandbox, ["--mode", "rpc", ...extensions.flatMap((path) => ["-e", path]), ...args], options);
  const pi = new Pi(child, keepEvents, sandbox);
  await pi.state();
  return pi;
}

function launch(sandbox: Sandbox, args: string[], { env, cwd = ".", compiled }: LaunchOptions) {
  const [program, ...script] = compiled ? [compiledPi()] : piCommand();
  // Bun would otherwise report a crash to its makers.
  const forBinary = compiled && { PATH: sandbox.pathWithoutNode(), DO_NOT_TRACK: "1" };
  const child = spawn(program, [...script, ...args], {
    cwd: resolve(sandbox.project, cwd),
    env: { ...sandbox.env, ...forBinary, ...env },
  });
  sandbox.adopt(child);
  return child;
}
