import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { type Static, Type } from "typebox";
import { LaneHeading } from "../contract/result.ts";
import { livenessOf, type Stamp } from "../processes/liveness.js";
import { attempt } from "../processes/timing.ts";
import { STARTUP_LIMIT_MS } from "../turn/deadline.ts";
import { Starter } from "./journal/records.ts";
import { readJsonFile, writeJsonFile } from "./json-file.ts";

const Letter = Type.Object({
  version: Type.Literal(1),
  by: Starter,
  heading: LaneHeading,
  task: Type.String(),
  /** The dollars that the turn may spend. */
  allowance: Type.Optional(Type.Number()),
});
export type Letter = Static<typeof Letter>;

const Processes = Type.Array(Type.Object({ pid: Type.Integer({ minimum: 2 }), started: Type.String() }));

const CLOSE_STEP_MS = 3000;

/** There is no event for the exit of a process that is not our child. */
async function waitWhile(isSo: () => boolean): Promise<void> {
  const end = performance.now() + CLOSE_STEP_MS;
  while (isSo() && performance.now() < end) await pause(20);
}

/** The files through which a master and a pane talk, beside the journal. */
export class PaneFolder {
  readonly path: string;
  readonly inbox: string;
  /** The launcher deletes it once read, because it holds the environment. */
  readonly launchFile: string;
  readonly processFile: string;
  readonly briefFile: string;
  readonly startedFile: string;

  constructor(path: string) {
    this.path = path;
    this.inbox = join(path, "inbox");
    this.launchFile = join(path, "launch.json");
    this.processFile = join(path, "processes.json");
    this.briefFile = join(path, "brief.json");
    this.startedFile = join(path, "started");
  }

  /** Letters are numbered, not timed, so a clock cannot reorder them. Gives its name. */
  post(letter: Letter): string {
    mkdirSync(this.inbox, { recursive: true, mode: 0o700 });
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

  /** Whether the pane that is open now has got as far as reading its inbox. */
  hasStarted(): boolean {
    return existsSync(this.startedFile);
  }

  /** The launcher, then its Pi. */
  processes(): Stamp[] {
    return (existsSync(this.processFile) && readJsonFile(this.processFile, Processes)) || [];
  }

  isStarting(): boolean {
    return Date.now() - (statSync(this.launchFile, { throwIfNoEntry: false })?.mtimeMs ?? 0) < STARTUP_LIMIT_MS;
  }

  liveness(): "alive" | "dead" | "unknown" {
    // The launcher records itself before it deletes its launch file, so look in the other order.
    if (this.isStarting()) return "alive";
    const states = this.processes().map(livenessOf);
    return states.includes("alive") ? "alive" : states.includes("unknown") ? "unknown" : "dead";
  }

  /** Ends the pane's Pi, and the pane goes with it. A pane id may be a stranger's by now, so none is ever used. */
  async close(): Promise<void> {
    await waitWhile(() => this.isStarting());
    rmSync(this.launchFile, { force: true });
    const ours = (): Stamp[] => this.processes().filter((stamp) => livenessOf(stamp) === "alive");
    for (const { pid } of ours().slice(-1)) attempt(() => process.kill(pid, "SIGTERM"));
    await waitWhile(() => this.liveness() === "alive");
    for (const { pid } of ours().reverse()) attempt(() => process.kill(pid, "SIGKILL"));
    await waitWhile(() => this.liveness() === "alive");
  }
}
