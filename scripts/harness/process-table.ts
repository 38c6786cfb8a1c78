import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

export interface ProcessRow {
  pid: number;
  parent: number;
  /** Tells this process from a later one with the same pid. */
  started: string;
  command: string;
  /** Whether it started with this `NAME=value` entry. */
  has(mark: string): boolean;
}

/** DEDE_TEST_NO_PROC=1 makes the harness and the product do on Linux what they must do on macOS. */
export function noProcVariables(): Record<string, string> {
  return isProcSwitchedOff() ? { PI_DEDE_NO_PROC: "1" } : {};
}

/** Every live process, without zombies. */
export function processTable(): ProcessRow[] {
  if (process.platform !== "linux" || isProcSwitchedOff()) return askPs();
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap(readProc);
}

function isProcSwitchedOff(): boolean {
  return process.env.DEDE_TEST_NO_PROC === "1";
}

function readProc(pid: string): ProcessRow[] {
  const read = (name: string) => readFileSync(`/proc/${pid}/${name}`, "utf8");
  try {
    const stat = read("stat");
    // The name before these fields may itself contain spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const [state, parent] = fields;
    if (state === "Z" || state === "X") return [];
    const command = read("cmdline").replaceAll("\0", " ").trim();
    const environment = read("environ").split("\0");
    const has = (mark: string) => environment.includes(mark);
    return [{ pid: Number(pid), parent: Number(parent), started: fields[19] ?? "", command, has }];
  } catch {
    // It has just exited, or is another user's.
    return [];
  }
}

function askPs(): ProcessRow[] {
  // ps joins the arguments and the environment with spaces, so only a second listing gives the command alone.
  const rows = ps(process.platform === "darwin" ? "-E" : "e");
  const commands = new Map(ps().map(({ pid, text }) => [pid, text]));
  return rows.map(({ text, ...row }) => ({
    ...row,
    // One that has ended since is kept, because it may have started a process that the first listing missed.
    command: commands.get(row.pid) ?? "",
    has: (mark) => `${text} `.includes(` ${mark} `),
  }));
}

function ps(...flags: string[]) {
  const columns = ["pid", "ppid", "stat", "lstart", "command"].flatMap((name) => ["-o", `${name}=`]);
  const listing = execFileSync("ps", ["-A", "-ww", ...columns, ...flags], {
    encoding: "utf8",
    // The locale decides how the start time is spelled.
    env: { PATH: process.env.PATH, LC_ALL: "C" },
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  const lines = listing.matchAll(/^ *(\d+) +(\d+) +(\S+) +(\w+ \w+ +\d+ [\d:]+ \d+) +(.*)$/gm);
  return [...lines].flatMap(([, pid, parent, state = "", started = "", text = ""]) =>
    /^[ZX]/.test(state) ? [] : [{ pid: Number(pid), parent: Number(parent), started, text: text.trim() }],
  );
}
