import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { LaneHeading } from "../contract/result.ts";
import { livenessOf, type Stamp } from "../processes/liveness.js";
import { haltBetweenLocks, piLocks, REFRESH_MS } from "../processes/pi-locks.ts";
import { killTree } from "../processes/process-tree.ts";
import { attempt } from "../processes/timing.ts";
import { CostLimits } from "../turn/cost-cap.ts";
import { STARTUP_LIMIT_MS } from "../turn/deadline.ts";
import { Starter } from "./journal/records.ts";
import { readJsonFile, writeJsonFile } from "./json-file.ts";

const Letter = Type.Object({ version: Type.Literal(1), by: Starter, heading: LaneHeading, task: Type.String() });
export type Letter = Static<typeof Letter>;

/** The launcher, then its Pi. */
const Processes = Type.Array(Type.Object({ pid: Type.Integer({ minimum: 2 }), started: Type.String() }));

type Liveness = ReturnType<typeof livenessOf>;

const CLOSE_STEP_MS = 3000;
/** A launcher that has no start time touches its file every second. */
const HEARTBEAT_MS = 3000;
const WINDOWS = process.platform === "win32";

/** There is no event for the exit of a process that is not our child. */
async function waitWhile(isSo: () => boolean): Promise<void> {
  const end = performance.now() + CLOSE_STEP_MS;
  while (isSo() && performance.now() < end) await pause(20);
}

const isFresh = (file: string, ms: number): boolean =>
  Math.abs(Date.now() - (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0)) < ms;

/** The files through which a master and a pane talk, beside the journal. */
export class PaneFolder {
  readonly path: string;
  readonly inbox: string;
  /** The launcher deletes it once read, because it holds the environment. */
  readonly launchFile: string;
  readonly briefFile: string;
  readonly #processFile: string;
  readonly #limitsFile: string;
  readonly #startingFile: string;
  #wasPreparedHere = false;

  constructor(path: string) {
    this.path = path;
    this.inbox = join(path, "inbox");
    this.launchFile = join(path, "launch.json");
    this.briefFile = join(path, "brief.json");
    this.#processFile = join(path, "processes.json");
    this.#limitsFile = join(path, "limits.json");
    this.#startingFile = join(path, "starting");
  }

  /** Letters are numbered, not timed, so a clock cannot reorder them. Gives its name. */
  post(letter: Letter, limits: CostLimits): string {
    mkdirSync(this.inbox, { recursive: true, mode: 0o700 });
    writeJsonFile(this.#limitsFile, limits, { fsync: false });
    const number = Number.parseInt(this.unread().at(-1) ?? "0", 10) + 1;
    const name = `${String(number).padStart(8, "0")}-${Date.now()}.json`;
    writeJsonFile(join(this.inbox, name), letter);
    return name;
  }

  unread(): string[] {
    const names = statSync(this.inbox, { throwIfNoEntry: false }) ? readdirSync(this.inbox) : [];
    return names.filter((name) => /^\d+-\d+\.json$/.test(name)).sort();
  }

  letter(name: string): Letter | undefined {
    return readJsonFile(join(this.inbox, name), Letter);
  }

  removeLetter(name: string): void {
    rmSync(join(this.inbox, name), { force: true });
  }

  /** As they were at the latest letter. */
  costLimits(): CostLimits {
    return readJsonFile(this.#limitsFile, CostLimits) ?? {};
  }

  /** From here on the pane counts as open. */
  prepare(brief: object, launch: object): void {
    writeFileSync(this.#startingFile, "", { mode: 0o600 });
    writeJsonFile(this.briefFile, brief);
    writeJsonFile(this.launchFile, launch);
    this.#wasPreparedHere = true;
  }

  noteStarted(): void {
    rmSync(this.#startingFile, { force: true });
  }

  /** Whether the pane that is open now has got as far as reading its inbox. */
  hasStarted(): boolean {
    return !existsSync(this.#startingFile);
  }

  liveness(): Liveness {
    // The launcher records itself before it deletes its launch file, so look in the other order.
    if (this.#awaitsLauncher()) return "alive";
    let liveness: Liveness = "dead";
    for (const stamp of this.#processes()) {
      const own = this.#livenessOf(stamp);
      if (own === "alive") return own;
      if (own === "unknown") liveness = own;
    }
    return liveness;
  }

  /** Ends the pane's Pi, and the pane goes with it. A pane id may be a stranger's by now, so none is ever used. */
  async close(): Promise<void> {
    await waitWhile(() => this.#awaitsLauncher());
    rmSync(this.launchFile, { force: true });
    const [launcher, pi] = this.#processes();
    if (!launcher || !pi) return;
    const isRunning = (): boolean => this.#livenessOf(pi) === "alive";
    // On Windows every signal kills.
    if (this.hasStarted() && !WINDOWS) {
      this.#signal(pi, "SIGTERM");
      await waitWhile(isRunning);
    }
    const locks = piLocks(getAgentDir(), process.cwd());
    await haltBetweenLocks({ isRunning, signal: (name) => this.#signal(pi, name) }, locks, REFRESH_MS);
    // Elsewhere the pane's lifeline ends its commands, and must live to do so.
    if (WINDOWS) await killTree(pi.pid, isRunning);
    // The launcher follows its Pi by itself, unless it too is stopped.
    for (const stamp of [pi, launcher]) {
      this.#signal(stamp, "SIGKILL");
      await waitWhile(() => this.liveness() === "alive");
    }
  }

  /** Our own wait has a bound in monotonic time. Of another master's we know only the file's age. */
  #awaitsLauncher(): boolean {
    return this.#wasPreparedHere ? existsSync(this.launchFile) : isFresh(this.launchFile, STARTUP_LIMIT_MS);
  }

  #processes(): Stamp[] {
    return (existsSync(this.#processFile) && readJsonFile(this.#processFile, Processes)) || [];
  }

  #livenessOf(stamp: Stamp): Liveness {
    const liveness = livenessOf(stamp);
    return liveness === "unknown" && isFresh(this.#processFile, HEARTBEAT_MS) ? "alive" : liveness;
  }

  #signal(stamp: Stamp, name: NodeJS.Signals): void {
    if (this.#livenessOf(stamp) === "alive") attempt(() => process.kill(stamp.pid, name));
  }
}
