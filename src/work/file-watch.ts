import { readFileSync, type Stats, statSync } from "node:fs";
import { basename } from "node:path";
import { isFileWriter } from "../contract/profiles.ts";
import type { ToolCall } from "../turn/child.ts";
import { fileNamed } from "./workplace.ts";

/** A time in which a command could change any file. */
interface Window {
  command: string;
  from: number;
  to: number;
}

/** A file's content around edits that followed one another with nothing in between. Absent if there was no file. */
export interface Run {
  before: Buffer | undefined;
  after: Buffer | undefined;
}

interface Edited {
  runs: Run[];
  /** Its stamp after the child's last edit. */
  stamp?: string;
  masterSaw?: string | undefined;
  /** Someone else changed it during the turn. */
  isShared: boolean;
  callsUnderWay: number;
}

const KEPT_BYTES = 8 * 2 ** 20;
/** The kernel stamps files by a coarse clock. */
const CLOCK_SLACK_MS = 12;
const LEAVES_PROCESS = /(?<![&>|])&(?![&>])/;

function statOf(file: string): Stats | undefined {
  try {
    return statSync(file);
  } catch {
    return undefined;
  }
}

const stampOf = (stats: Stats | undefined): string => `${stats?.mtimeMs} ${stats?.size}`;
const contentOf = (file: string, stats: Stats | undefined): Buffer | undefined =>
  stats?.isFile() && stats.size <= KEPT_BYTES ? readFileSync(file) : undefined;
export const isSameContent = (one: Buffer | undefined, other: Buffer | undefined): boolean =>
  one && other ? one.equals(other) : one === other;

function covers({ from, to }: Window, time: number): boolean {
  // Some file systems keep only whole seconds, or two.
  const slack = time % 1000 === 0 ? 2000 : CLOCK_SLACK_MS;
  return time >= from - slack && time <= to + 1;
}

/** Tells a writer's changes to a shared tree from other people's, by what each did when, and keeps it off theirs. */
export class FileWatch {
  readonly edited = new Map<string, Edited>();
  readonly #cwd: string;
  readonly #knownSince: number;
  readonly #startedAt: number;
  /** Each file's stamp when the child last saw the whole of it. */
  readonly #seen = new Map<string, string>();
  readonly #own = new Map<string, Window>();
  readonly #masters = new Map<string, Window>();
  /** What the master has edited or written, by call. */
  readonly #mastersFiles = new Map<string, string>();

  /** The child may be relying on what any file held at `knownSince`. */
  constructor(cwd: string, knownSince: number, startedAt = Date.now()) {
    this.#cwd = cwd;
    this.#knownSince = knownSince;
    this.#startedAt = startedAt;
  }

  /** Call before a tool runs. Any tool that `mayChangeFiles` and is no edit counts as a command. */
  check({ id, name, input }: ToolCall, mayChangeFiles: boolean): string | undefined {
    if (name !== "read" && !isFileWriter(name)) {
      if (mayChangeFiles) this.#own.set(id, { command: JSON.stringify(input), from: Date.now(), to: Infinity });
      return undefined;
    }
    const file = fileNamed(input.path, this.#cwd);
    const stats = statOf(file);
    const isKnown = name === "read" || this.#isKnown(file, stats);
    if (name === "write" && !isKnown)
      return `${input.path} has changed since you last saw it. Read it again with read, and keep that change in what you write.`;
    this.#seen.set(file, isKnown ? stampOf(stats) : "");
    if (name !== "read") this.#beginEdit(file, stats);
  }

  ran({ id, name, input }: ToolCall): void {
    const window = this.#own.get(id);
    if (window && !LEAVES_PROCESS.test(`${input.command}`)) window.to = Date.now();
    const file = isFileWriter(name) ? fileNamed(input.path, this.#cwd) : "";
    const edited = this.edited.get(file);
    const run = edited?.runs.at(-1);
    if (!edited || !run) return;
    const stats = statOf(file);
    edited.callsUnderWay--;
    edited.stamp = stampOf(stats);
    run.after = contentOf(file, stats);
    if (this.#seen.get(file)) this.#seen.set(file, edited.stamp);
  }

  /** The master must not write over this child's work unread either. */
  checkMaster({ name, input }: ToolCall): string | undefined {
    const file = name === "read" || name === "write" ? fileNamed(input.path, this.#cwd) : "";
    const edited = this.edited.get(file);
    if (!edited) return undefined;
    if (name === "read") edited.masterSaw = edited.stamp;
    if (edited.masterSaw !== edited.stamp)
      return `A child that is still at work has changed ${input.path}. Read it again, and keep that change in what you write.`;
  }

  masterBegins({ id, name, input }: ToolCall): void {
    if (isFileWriter(name)) this.#mastersFiles.set(id, fileNamed(input.path, this.#cwd));
    else if (typeof input.command === "string")
      this.#masters.set(id, { command: input.command, from: Date.now(), to: Infinity });
  }

  masterEnds(id: string, failed: boolean): void {
    const window = this.#masters.get(id);
    if (window) window.to = Date.now();
    if (failed) this.#mastersFiles.delete(id);
  }

  /** For a turn of which only the times are known. */
  assumeCommand(from: number, to: number): void {
    this.#own.set("", { command: "", from, to });
  }

  /** Whether anyone else has had a hand in this changed file. */
  isOthers(file: string): boolean {
    const stats = statOf(file);
    const edited = this.edited.get(file);
    if (edited?.isShared || this.#isMasters(file)) return true;
    return edited?.stamp !== stampOf(stats) && !this.#isFromOwnCommand(file, stats);
  }

  #isMasters(file: string): boolean {
    return [...this.#mastersFiles.values()].includes(file);
  }

  #beginEdit(file: string, stats: Stats | undefined): void {
    const edited: Edited = this.edited.get(file) ?? { runs: [], isShared: false, callsUnderWay: 0 };
    this.edited.set(file, edited);
    if (edited.callsUnderWay++ > 0 || edited.stamp === stampOf(stats)) return;
    const hasChanged = edited.stamp !== undefined || (stats !== undefined && stats.ctimeMs > this.#startedAt);
    edited.isShared ||= hasChanged && !this.#isFromOwnCommand(file, stats);
    const before = contentOf(file, stats);
    edited.runs.push({ before, after: before });
  }

  #isKnown(file: string, stats: Stats | undefined): boolean {
    if (!stats) return true;
    const seen = this.#seen.get(file);
    if (seen === undefined ? stats.mtimeMs <= this.#knownSince : seen === stampOf(stats)) return true;
    const byName = (window: Window): boolean =>
      covers(window, stats.ctimeMs) && window.command.includes(basename(file));
    return seen !== "" && !this.#isMasters(file) && [...this.#own.values()].some(byName);
  }

  #isFromOwnCommand(file: string, stats: Stats | undefined): boolean {
    // A file that has gone, or that moved with its folder, does not say when.
    const time =
      stats && stats.ctimeMs > this.#startedAt - CLOCK_SLACK_MS && stats.ctimeMs <= Date.now() + 1
        ? stats.ctimeMs
        : undefined;
    const during = (windows: Map<string, Window>): Window[] =>
      [...windows.values()].filter((window) => time === undefined || covers(window, time));
    const namesIt = ({ command }: Window): boolean => command.includes(basename(file));
    const own = during(this.#own);
    return own.some(namesIt) || (own.length > 0 && !during(this.#masters).some(namesIt));
  }
}
