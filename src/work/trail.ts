import * as fs from "node:fs";
import { join } from "node:path";
import { SNAPSHOT_LIMITS } from "../changes/capture.ts";
import { isInside } from "../changes/paths.ts";
import { onlyLooks } from "../contract/commands.ts";
import { isFileWriter, isShell } from "../contract/profiles.ts";
import { livenessOf, type Stamp, stampOf } from "../processes/liveness.js";
import { pathsIn } from "../storage/paths.ts";
import type { ToolCall } from "../turn/child.ts";
import { filesNamedBy, isEditing, pathFrom, statsOf, versionOf } from "./files.ts";
import type { Site } from "./site.ts";

export const HEARTBEAT_MS = 400;

export type Actor = "child" | "master";

export interface FileState {
  /** Empty when there was no file. */
  version: string;
  changedAt?: number;
  /** A file that holds its content. */
  copy?: string;
}

/** The start or the end of a call that may change files, and the state at that moment of those that it names. */
export interface Mark {
  actor: Actor;
  callId: string;
  at: number;
  isEnd: boolean;
  /** An edit changes its one file and nothing else. Any command may change any file. */
  kind: "edit" | "editing command" | "command";
  files: [path: string, state: FileState][];
}

interface Start {
  before: string;
  at: number;
  owner: Stamp;
}

export const turnFolder = ({ storeFolder }: Site, turnId: string): string => join(storeFolder, "turns", turnId);

export function stateOf(file: string): FileState {
  const stats = statsOf(file);
  return { version: versionOf(stats), ...(stats && { changedAt: stats.ctimeMs }) };
}

/**
 * Who did what in the person's tree during one turn of a writer. It is kept on disk until the turn has been measured,
 * so that the master can add to a pane's, and so that it outlives a crash.
 */
export class Trail {
  readonly site: Site;
  readonly folder: string;
  readonly #startFile: string;
  readonly #marksFile: string;

  constructor(site: Site, folder: string) {
    this.site = site;
    this.folder = folder;
    this.#startFile = join(folder, "start.json");
    this.#marksFile = join(folder, "marks.ndjson");
  }

  /** Those of this session's turns that are under way, or were cut off. */
  static allIn(site: Site): Trail[] {
    const trails = pathsIn(turnFolder(site, "")).map((folder) => new Trail(site, folder));
    return trails.filter(({ exists }) => exists);
  }

  get exists(): boolean {
    return fs.existsSync(this.#startFile);
  }

  get isAbandoned(): boolean {
    return livenessOf(this.#start().owner) === "dead";
  }

  /** `before` is a snapshot that was begun at `at`. */
  begin(before: string, at: number): void {
    const start: Start = { before, at, owner: stampOf(process.pid) };
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    fs.writeFileSync(this.#marksFile, "");
    fs.writeFileSync(this.#startFile, JSON.stringify(start));
  }

  /** After a crash, the last beat says when the commands stopped. */
  beat(): void {
    fs.utimesSync(this.#startFile, new Date(), new Date());
  }

  note(actor: Actor, call: ToolCall, moment: "start" | "end"): void {
    const { tree, cwd } = this.site;
    if (isShell(call.name) && onlyLooks(`${call.input.command}`)) return;
    const named = filesNamedBy(call, cwd).filter((file) => isInside(tree, file));
    const command = isEditing(call) ? "editing command" : "command";
    const mark: Mark = {
      actor,
      callId: call.id,
      isEnd: moment === "end",
      kind: isFileWriter(call.name) ? "edit" : command,
      files: named.map((file) => [pathFrom(tree, file), this.#keep(file)]),
      at: Date.now(),
    };
    fs.appendFileSync(this.#marksFile, `${JSON.stringify(mark)}\n`);
  }

  read(): { before: string; startedAt: number; aliveUntil: number; marks: Mark[] } {
    const { before, at } = this.#start();
    // What follows the last line break was cut short.
    const lines = fs.readFileSync(this.#marksFile, "utf8").split("\n").slice(0, -1);
    const aliveUntil = fs.statSync(this.#startFile).mtimeMs + 2 * HEARTBEAT_MS;
    return { before, startedAt: at, aliveUntil, marks: lines.map((line) => JSON.parse(line)) };
  }

  remove(): void {
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #start(): Start {
    return JSON.parse(fs.readFileSync(this.#startFile, "utf8"));
  }

  #keep(file: string): FileState {
    const [state, stats] = [stateOf(file), statsOf(file)];
    if (!stats?.isFile() || stats.size > SNAPSHOT_LIMITS.fileBytes) return state;
    const copy = join(this.folder, state.version);
    try {
      if (!fs.existsSync(copy)) fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
      return { ...state, copy };
    } catch {
      return state;
    }
  }
}
