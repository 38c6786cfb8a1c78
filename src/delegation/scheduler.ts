import PQueue from "p-queue";
import { acquireLock, type Lock, lockHolder } from "../processes/lock.ts";

export interface Ticket {
  /** How other callers hear of this lane when it is in their way. */
  name: string;
  writes: boolean;
  /** Nobody is waiting for it. It turns false once the lane has answered and is only closing down. */
  isBackground: boolean;
}

/** The names that background lanes and panes put in the writer lock. */
const DETACHED_HOLDER = /^(background lane|pane) /;

/** p-queue frees the place of a running task that is aborted, so it hears of an abort only while the task waits. */
function inTurn(queue: PQueue, ticket: Ticket, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  const waiting = new AbortController();
  const leave = (): void => waiting.abort(signal.reason);
  // Node never collects a combined signal that has a listener, nor the session that the listener can reach.
  if (signal.aborted) leave();
  else signal.addEventListener("abort", leave, { once: true });
  const start = (): Promise<void> => {
    signal.removeEventListener("abort", leave);
    return work();
  };
  return queue.add(start, { signal: waiting.signal, priority: ticket.isBackground ? 0 : 1 });
}

/** The writer lease and the slots, each first in, first out. Waiting calls pass background lanes. */
export class Scheduler {
  readonly #lockFolder: string;
  readonly #lease = new PQueue({ concurrency: 1 });
  readonly #backgroundShare = new PQueue();
  readonly #slots = new PQueue();
  readonly #inSlots = new Set<Ticket>();
  #writer: Ticket | undefined;

  /** Panes outlive the master, so the lease is also a lock on disk. */
  constructor(lockFolder: string) {
    this.#lockFolder = lockFolder;
  }

  set limit(limit: number) {
    this.#slots.concurrency = limit;
    this.#backgroundShare.concurrency = Math.max(1, limit - 1);
  }

  /** Slots that no lane holds or waits for. */
  get unwanted(): number {
    return this.#slots.concurrency - this.#slots.pending - this.#slots.size;
  }

  get limit(): number {
    return this.#slots.concurrency;
  }

  /** Why a waiting call would wait for a child that has no reason to hurry. */
  obstacle(writes: boolean): string | undefined {
    const writer = writes ? this.#detachedWriter() : undefined;
    if (writer) return `${writer} holds the writer lease`;
    const holders = [...this.#inSlots].filter(({ isBackground }) => isBackground);
    if (holders.length >= this.limit)
      return `${holders.map(({ name }) => name).join(" and ")} holds the only free slot`;
  }

  /** Runs `work` holding the lease, if it writes, and a slot. Rejects if aborted before it begins. */
  run(ticket: Ticket, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const inSlot = (): Promise<void> =>
      inTurn(this.#slots, ticket, signal, () => {
        this.#inSlots.add(ticket);
        return work().finally(() => this.#inSlots.delete(ticket));
      });
    const inShare = ticket.isBackground ? () => inTurn(this.#backgroundShare, ticket, signal, inSlot) : inSlot;
    return ticket.writes ? inTurn(this.#lease, ticket, signal, () => this.#locked(ticket, signal, inShare)) : inShare();
  }

  async #locked(ticket: Ticket, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    let lock: Lock | undefined;
    try {
      // Where the lock cannot be written no pane can exist either, and the queue is enough.
      const taking = acquireLock(this.#lockFolder, ticket.name, signal).catch(() => undefined);
      this.#writer = ticket;
      lock = await taking;
      await work();
    } finally {
      this.#writer = undefined;
      lock?.release();
    }
  }

  #detachedWriter(): string | undefined {
    if (this.#writer?.isBackground) return this.#writer.name;
    try {
      const holder = lockHolder(this.#lockFolder);
      return holder !== this.#writer?.name && holder?.match(DETACHED_HOLDER) ? holder : undefined;
    } catch {
      return undefined;
    }
  }
}
