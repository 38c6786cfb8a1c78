import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Master } from "../host/master.ts";
import { type Lock, tryLock } from "../processes/lock.ts";
import { SavedChild } from "../storage/journal/saved-child.ts";
import { writeJsonFile } from "../storage/json-file.ts";
import { openState, type State } from "../storage/state-file.ts";
import { counted, messageOf } from "../text/plain.ts";

/** The same in every process, so that a master that returns knows what it has had. */
export const deliveryId = ({ session }: Master, handle: string, turnId: string): string =>
  createHash("sha256").update([session.sessionId, handle, turnId].join("\n")).digest("hex").slice(0, 24);

/** One master session's saved children and undelivered results. Only one Pi at a time may have it open. */
export class Store {
  readonly state: State;
  readonly children = new Map<string, SavedChild>();
  readonly #master: Master;
  readonly #file: string;
  readonly #lock: Lock;
  readonly #warnings = new Set<string>();

  /** Throws, with the cause, when results could not be kept. */
  constructor(master: Master) {
    const folder = master.sessionFolder;
    const lock = tryLock(join(folder, "owner"), `another Pi (process ${process.pid})`);
    if ("heldBy" in lock) throw new Error(`${lock.heldBy} has this session open, and its children report there`);
    const { file, state, unreadable } = openState(folder);
    this.#master = master;
    this.#lock = lock;
    this.#file = file;
    this.state = state;
    for (const path of unreadable)
      this.warn(`${path} is damaged or from a newer pi-dede. It is kept as it is, and the journals are read instead.`);
    const onDisk = readdirSync(folder).filter((name) => /^dede_[a-z0-9]{10}$/.test(name));
    for (const handle of new Set([...Object.keys(state.children), ...onDisk])) {
      if (onDisk.includes(handle)) this.child(handle);
      else delete state.children[handle];
    }
  }

  child(handle: string): SavedChild {
    const known = this.children.get(handle);
    if (known) return known;
    const folder = join(this.#master.sessionFolder, handle);
    this.state.children[handle] ??= { cursor: 0, turns: [] };
    const child = new SavedChild(folder, this.state.children[handle]);
    this.children.set(handle, child);
    return child;
  }

  /** Reads a child's new records. Each completion's intent is saved in the same write as the cursor that passed it. */
  catchUp(child: SavedChild): void {
    try {
      const { completions, badLines } = child.catchUp();
      if (badLines > 0) this.warn(`Stepped over ${counted(badLines, "bad line")} in ${child.journal}.`);
      for (const { turnId, by, report } of completions) {
        // Whoever stopped a turn is there, and the master must not start it again over their head.
        const wake = by === "master" && report.status !== "cancelled";
        const id = deliveryId(this.#master, child.handle, turnId);
        if (!this.state.receipts.includes(id))
          this.state.intents.push({ id, wake, source: { handle: child.handle, turnId } });
      }
      if (completions.length > 0) this.save();
    } catch (error) {
      this.warn(`${child.journal} cannot be read: ${messageOf(error)}`);
    }
  }

  /** If this fails the state is still right in memory, and the journals can rebuild it. */
  save(): void {
    try {
      writeJsonFile(this.#file, this.state);
    } catch (error) {
      this.warn(`${this.#file} cannot be saved: ${(error as NodeJS.ErrnoException).code ?? messageOf(error)}`);
    }
  }

  warn(text: string): void {
    if (!this.#warnings.has(text)) this.#master.tell(text, "warning");
    this.#warnings.add(text);
  }

  close(): void {
    this.save();
    this.#lock.release();
  }
}
