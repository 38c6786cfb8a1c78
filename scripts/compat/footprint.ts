import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join, relative } from "node:path";
import type { LiveProcess } from "../harness/processes.ts";
import type { Sandbox } from "../harness/sandbox.ts";
import type { Stage } from "./stage.ts";

/** pi-dede's own store, Bun's cache of its code, and the parts of a repository that git itself is asked about. */
const NOT_LISTED = /^home\/\.pi\/agent\/dede\/|^home\/\.bun\/|\.git\/(objects|refs|logs)\//;
/** A child's Pi, and the shells with which pi-dede watches over a child and its commands. */
const A_LANES_OWN = /^pi(-rpc)?$|\/child\/bootstrap\.ts|\/script-process\.js| dede-lifeline |^sleep /;

/** Takes out what differs from run to run: the scratch folder, ids, times and pids. */
const general = (text: string, { root }: Sandbox) =>
  text
    .replaceAll(root, "")
    .replaceAll(root.slice(-6), "")
    .replace(/[0-9a-z]{13,}|[0-9a-f-]{8,}|\d+/g, "#");

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? filesIn(join(folder, entry.name)) : join(folder, entry.name),
    );
  } catch {
    // It has just been removed.
    return [];
  }
}

const processLine = ({ command }: LiveProcess, sandbox: Sandbox) =>
  `process ${general(command, sandbox).replace(/\s+/g, " ").slice(-160)}`;

/** What runs now, other than what a lane itself needs. */
export const othersProcesses = (sandbox: Sandbox) =>
  sandbox.processes().flatMap((each) => (A_LANES_OWN.test(each.command) ? [] : processLine(each, sandbox)));

/** Each file, ref, commit, process and extension's request that there is now, as a line. */
export function footprintOf({ sandbox, requests }: Stage, exceptFiles: string[] = []): string[] {
  const { root, project, env } = sandbox;
  const git = (...args: string[]) =>
    execFileSync("git", ["--no-optional-locks", ...args], { cwd: project, env, encoding: "utf8" })
      .split("\n")
      .filter(Boolean);
  const files = filesIn(root)
    .filter((path) => !exceptFiles.includes(path))
    .map((path) => relative(root, path))
    .filter((path) => !NOT_LISTED.test(path));
  const lines = [
    ...files.map((path) => `file ${path}`),
    ...git("for-each-ref", "--format=ref %(refname)"),
    ...git("log", "--all", "--format=commit %s"),
    ...git("diff", "--cached", "--name-only").map((path) => `staged ${path}`),
    ...(requests.get("other") ?? []).map(({ lastUser }) => `request ${lastUser.slice(0, 60)}`),
  ];
  return [
    ...lines.map((line) => general(line, sandbox)),
    ...sandbox.processes().map((each) => processLine(each, sandbox)),
  ];
}

/** The lines of `these` that `those` lack. Repeats count. */
export function beyond(these: string[], those: string[]): string[] {
  const left = [...these];
  for (const line of those) if (left.includes(line)) left.splice(left.indexOf(line), 1);
  return left;
}

export const differences = (actual: string[], expected: string[]) => [
  ...beyond(actual, expected).map((line) => `extra ${line}`),
  ...beyond(expected, actual).map((line) => `missing ${line}`),
];
