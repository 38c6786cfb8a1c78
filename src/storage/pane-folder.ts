import { mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { ChildSession, Identity } from "../contract/identity.ts";
import { LaneHeading } from "../contract/result.ts";
import { livenessOf, type Stamp } from "../processes/liveness.js";
import { STARTUP_LIMIT_MS } from "../turn/deadline.ts";
import { Starter } from "./journal/records.ts";
import { readJsonFile, writeJsonFile } from "./json-file.ts";

/** Who a pane child is. It outlives every process, and a reopened pane starts from it. */
const PaneFile = Type.Object({
  version: Type.Literal(1),
  heading: LaneHeading,
  identity: Identity,
  session: ChildSession,
  lockFolder: Type.String(),
  address: Type.Optional(Type.Unknown()),
});
export type PaneFile = Static<typeof PaneFile>;

const Letter = Type.Object({ version: Type.Literal(1), by: Starter, heading: LaneHeading, task: Type.String() });
export type Letter = Static<typeof Letter>;

const Processes = Type.Array(Type.Object({ pid: Type.Integer({ minimum: 2 }), started: Type.String() }));

/** The files through which a master and a pane talk, beside the journal. */
export class PaneFolder {
  readonly path: string;
  readonly inbox: string;
  /** The launcher deletes it once read, because it holds the environment. */
  readonly launchFile: string;
  readonly processFile: string;

  constructor(path: string) {
    this.path = path;
    this.inbox = join(path, "inbox");
    this.launchFile = join(path, "launch.json");
    this.processFile = join(path, "processes.json");
  }

  read(): PaneFile | undefined {
    return readJsonFile(join(this.path, "pane.json"), PaneFile);
  }

  write(pane: PaneFile): void {
    writeJsonFile(join(this.path, "pane.json"), pane);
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

  /** The launcher, then its Pi. */
  processes(): Stamp[] {
    return readJsonFile(this.processFile, Processes) ?? [];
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
}
