import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { LaunchedChild } from "../runners/launch.ts";
import type { Scheduler } from "./scheduler.ts";

interface Spare {
  owner: string;
  key: Key;
  launched: LaunchedChild;
}

type Key = ReturnType<typeof keyOf>;

/** All that is fixed when a child starts. Its role and its pin come later, in the brief. */
function keyOf({ runtime, identity, source }: Launch, { trusted }: Master) {
  const { model, thinking, tools, search, env, additionalArgs } = identity;
  // The process of the last turn may yet add to a session that a spare has already read.
  const file = source.kind === "existing" && [
    source.session.file,
    statSync(source.session.file, { throwIfNoEntry: false })?.size,
  ];
  const settings = { runtime, model, thinking, tools, search: search?.tool, env, additionalArgs, trusted, file };
  return { settings, point: source.kind === "fork" && source.point };
}

const matches = (a: Key, b: Key): boolean => a.point === b.point && isDeepStrictEqual(a.settings, b.settings);

/** Starts children, some of them ahead of need, and sees that no more than the limit are ever alive. */
export class Spares {
  readonly #master: Master;
  readonly #scheduler: Scheduler;
  readonly #dying = new Set<Promise<void>>();
  readonly #expected = new Map<string, Launch[]>();
  readonly #onRoom: () => void;
  #spares: Spare[] = [];
  #inUse = 0;

  /** `onRoom` is called when a discarded spare has gone. */
  constructor(master: Master, scheduler: Scheduler, onRoom: () => void) {
    this.#master = master;
    this.#scheduler = scheduler;
    this.#onRoom = onRoom;
  }

  /** Discards this owner's spares but for those that fit `launches`, and returns the launches left without one. */
  keepOnly(owner: string, launches: Launch[]): Launch[] {
    let unwanted = this.#spares.filter((spare) => spare.owner === owner);
    const missing = launches.filter((launch) => {
      const spare = this.#findAmong(unwanted, launch);
      unwanted = unwanted.filter((other) => other !== spare);
      return !spare;
    });
    for (const spare of unwanted) this.#discard(spare);
    return missing;
  }

  /** Starts what `owner` expects to need, in capacity that no lane wants. False if room may come shortly. */
  prepare(owner: string, launches: Launch[]): boolean {
    for (const launch of this.keepOnly(owner, launches)) {
      if (this.#master.ended.aborted || this.#spares.length + this.#dying.size >= this.#scheduler.unwanted)
        return false;
      this.#spares.push({ owner, key: keyOf(launch, this.#master), launched: new LaunchedChild(this.#master, launch) });
    }
    return true;
  }

  /** Keeps such children started whenever there is room, until `forget`. */
  expect(owner: string, launches: Launch[]): void {
    this.#expected.set(owner, launches);
    this.replenish();
  }

  replenish(): void {
    try {
      for (const [owner, launches] of this.#expected) this.prepare(owner, launches);
    } catch {
      // The lane that needs the child will meet the same fault, and report it.
    }
  }

  forget(owner: string): void {
    this.#expected.delete(owner);
    this.keepOnly(owner, []);
  }

  /** Call while holding a slot. `use` must stop or discard the child. */
  async with<Result>(launch: Launch, use: (launched: LaunchedChild) => Promise<Result>): Promise<Result> {
    const spare = this.#findAmong(this.#spares, launch);
    this.#spares = this.#spares.filter((other) => other !== spare);
    this.#inUse++;
    try {
      if (!spare) await this.#makeRoom();
      return await use(spare?.launched ?? new LaunchedChild(this.#master, launch));
    } finally {
      this.#inUse--;
    }
  }

  async close(): Promise<void> {
    for (const spare of this.#spares) this.#discard(spare);
    await Promise.all(this.#dying);
  }

  async #makeRoom(): Promise<void> {
    const { limit } = this.#scheduler;
    for (const spare of this.#spares.slice(Math.max(0, limit - this.#inUse))) this.#discard(spare);
    if (this.#inUse + this.#spares.length + this.#dying.size > limit) await Promise.all(this.#dying);
  }

  #findAmong(spares: Spare[], launch: Launch): Spare | undefined {
    const key = spares.length > 0 && keyOf(launch, this.#master);
    return key ? spares.find((spare) => spare.launched.child.isAlive && matches(spare.key, key)) : undefined;
  }

  #discard(spare: Spare): void {
    this.#spares = this.#spares.filter((other) => other !== spare);
    const gone: Promise<void> = spare.launched.discard().then(() => {
      this.#dying.delete(gone);
      this.#onRoom();
    });
    this.#dying.add(gone);
  }
}
