import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { newId } from "../contract/ids.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan, Launch } from "../plan/lane-plan.ts";
import { attempt } from "../processes/timing.ts";
import { InProcessChild } from "../runners/in-process.ts";
import { ProcessChild, type ProcessKind, processKind } from "../runners/process.ts";
import type { StartedChild } from "../runners/started-child.ts";
import { copiesFolder } from "../storage/paths.ts";
import type { PrivateCopy } from "../work/private-copy.ts";
import { siteOf } from "../work/site.ts";
import type { Scheduler } from "./scheduler.ts";

interface Spare {
  owner: string;
  kind: ProcessKind;
  child: ProcessChild;
}

export const newCopyFolder = (master: Master): string => join(copiesFolder(siteOf(master).storeFolder), newId());

export function copyAt(master: Master, folder: string): Promise<PrivateCopy> {
  const loaded = lazily(() => import("../work/private-copy.ts"));
  const copy = loaded.then(({ PrivateCopy }) => new PrivateCopy(siteOf(master), folder));
  // The lane that waits for it reports the fault.
  copy.catch(() => {});
  return copy;
}

/** Only a child with no past can take a copy that was made ahead. */
export const takesFreshCopy = ({ launch, origin }: LanePlan): boolean =>
  Boolean(launch.identity.worktree) && origin.kind === "empty" && launch.runtime !== "pane";

/** Starts processes and private copies ahead of need, and sees that no more processes than the limit are ever alive. */
export class Spares {
  readonly #master: Master;
  readonly #scheduler: Scheduler;
  readonly #dying = new Set<Promise<void>>();
  readonly #discardedCopies = new Set<Promise<void>>();
  readonly #expected = new Map<string, Launch[]>();
  readonly #copies = new Map<string, { folder: string; copy: Promise<PrivateCopy> }[]>();
  readonly #onRoom: () => void;
  #spares: Spare[] = [];
  #inUse = 0;

  /** `onRoom` is called when a discarded spare has gone. */
  constructor(master: Master, scheduler: Scheduler, onRoom: () => void) {
    this.#master = master;
    this.#scheduler = scheduler;
    this.#onRoom = onRoom;
  }

  /** Starts what `owner` expects to need, in capacity that no lane wants. False if room may come shortly. */
  prepare(owner: string, launches: Launch[]): boolean {
    const kinds = launches.flatMap(({ runtime, settings }) =>
      runtime === "process" ? processKind(settings, this.#master) : [],
    );
    let unwanted = this.#spares.filter((spare) => spare.owner === owner);
    const missing = kinds.filter((kind) => {
      const spare = findAmong(unwanted, kind);
      unwanted = unwanted.filter((other) => other !== spare);
      return !spare;
    });
    // An idle process costs nothing, and ending it now would hold up the lanes that are about to start.
    if (missing.length > 0) for (const spare of unwanted) this.#discard(spare);
    for (const kind of missing) {
      if (this.#master.ended.aborted || this.#spares.length + this.#dying.size >= this.#scheduler.unwanted)
        return false;
      this.#spares.push({ owner, kind, child: new ProcessChild(this.#master, kind) });
    }
    return true;
  }

  prepareCopies(owner: string, count: number): void {
    const copies = this.#copies.get(owner) ?? [];
    this.#copies.set(owner, copies);
    while (copies.length < count) {
      const folder = newCopyFolder(this.#master);
      const copy = copyAt(this.#master, folder);
      attempt(async () => (await copy).prepare());
      copies.push({ folder, copy });
    }
  }

  takeCopy(owner: string): { folder: string; copy: Promise<PrivateCopy> } | undefined {
    return this.#copies.get(owner)?.shift();
  }

  /** Keeps such children started whenever there is room, until `forget`. */
  expect(owner: string, launches: Launch[]): void {
    this.#expected.set(owner, launches);
    this.replenish();
  }

  /** The lane that needs the child will meet any fault again, and report it. */
  replenish(): void {
    for (const [owner, launches] of this.#expected) attempt(() => this.prepare(owner, launches));
  }

  forget(owner: string): void {
    this.#expected.delete(owner);
    for (const spare of this.#spares) if (spare.owner === owner) this.#discard(spare);
    for (const { copy } of this.#copies.get(owner) ?? []) {
      const gone: Promise<void> = copy
        .then(
          (unused) => unused.discard(),
          () => {},
        )
        .then(() => void this.#discardedCopies.delete(gone));
      this.#discardedCopies.add(gone);
    }
    this.#copies.delete(owner);
  }

  /** Call while holding a slot. `use` must end the child. */
  async with<Result>(launch: Launch, use: (child: StartedChild) => Promise<Result>): Promise<Result> {
    if (launch.runtime === "in-process")
      return use(new InProcessChild(this.#master, launch.identity.tools.includes("bash")));
    const kind = processKind(launch.settings, this.#master);
    const spare = findAmong(this.#spares, kind);
    this.#spares = this.#spares.filter((other) => other !== spare);
    this.#inUse++;
    try {
      if (!spare) await this.#makeRoom();
      return await use(spare?.child ?? new ProcessChild(this.#master, kind));
    } finally {
      this.#inUse--;
    }
  }

  async close(): Promise<void> {
    for (const owner of [...this.#spares.map((spare) => spare.owner), ...this.#copies.keys()]) this.forget(owner);
    await Promise.all([...this.#dying, ...this.#discardedCopies]);
  }

  async #makeRoom(): Promise<void> {
    const { limit } = this.#scheduler;
    for (const spare of this.#spares.slice(Math.max(0, limit - this.#inUse))) this.#discard(spare);
    if (this.#inUse + this.#spares.length + this.#dying.size > limit) await Promise.all(this.#dying);
  }

  #discard(spare: Spare): void {
    this.#spares = this.#spares.filter((other) => other !== spare);
    const gone: Promise<void> = spare.child.end().then(() => {
      this.#dying.delete(gone);
      attempt(this.#onRoom);
    });
    this.#dying.add(gone);
  }
}

const findAmong = (spares: Spare[], kind: ProcessKind): Spare | undefined =>
  spares.find((spare) => spare.child.isAlive && isDeepStrictEqual(spare.kind, kind));
