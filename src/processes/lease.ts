import PQueue from "p-queue";
import { acquireLock, type Holder, lockHolder } from "./lock.ts";

export interface Ticket extends Holder {
  /** How long it waits for a writer lease that someone who need not hurry is holding. */
  patienceSeconds: number;
  onWait(what: string): void;
}

export class GaveUp extends Error {}

const TICK_MS = 250;

/** p-queue frees the place of a running task that is aborted, so it hears of an abort only while the task waits. */
export function inTurn<Result>(
  queue: PQueue,
  ticket: Ticket,
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  const waiting = new AbortController();
  const leave = (): void => waiting.abort(signal.reason);
  // Node never collects a combined signal that has a listener, nor the session that the listener can reach.
  if (signal.aborted) leave();
  else signal.addEventListener("abort", leave, { once: true });
  const start = (): Promise<Result> => {
    signal.removeEventListener("abort", leave);
    return work();
  };
  return queue.add(start, { signal: waiting.signal, priority: ticket.isDetached ? 0 : 1 });
}

/** The right to write in the person's tree: a queue in this process, and a lock on disk for panes and other masters. */
export class Lease {
  readonly #folder: () => string;
  readonly #queue = new PQueue({ concurrency: 1 });
  #ownHolder: Ticket | undefined;

  constructor(folder: () => string) {
    this.#folder = folder;
  }

  get holder(): Holder | undefined {
    try {
      return this.#ownHolder ?? lockHolder(this.#folder());
    } catch {
      return undefined;
    }
  }

  /** Rejects if it is aborted, or gives up, before `work` begins. */
  hold<Result>(ticket: Ticket, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const patience = new AbortController();
    const waiting = AbortSignal.any([signal, patience.signal]);
    const cameAt = Date.now();
    let waitedMs = 0;
    const timer = setInterval(() => {
      const { name = "another writer", isDetached } = this.holder ?? {};
      const what = `the writer lease, which ${name} holds`;
      ticket.onWait(what);
      // A lane of ours that is being waited for ends by its own deadline.
      if (!this.#ownHolder || isDetached) waitedMs += TICK_MS;
      if (waitedMs >= ticket.patienceSeconds * 1000)
        patience.abort(new GaveUp(`It gave up after waiting ${ticket.patienceSeconds} s for ${what}.`));
    }, TICK_MS);
    const locked = async (): Promise<Result> => {
      // Where the lock cannot be written no pane can exist either, and the queue is enough.
      const lock = await acquireLock(this.#folder(), ticket, waiting, cameAt).catch(() => undefined);
      clearInterval(timer);
      try {
        waiting.throwIfAborted();
        this.#ownHolder = ticket;
        return await work();
      } finally {
        this.#ownHolder = undefined;
        lock?.release();
      }
    };
    return inTurn(this.#queue, ticket, waiting, locked).finally(() => clearInterval(timer));
  }
}
