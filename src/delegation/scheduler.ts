import PQueue from "p-queue";
import { inTurn, Lease, type Ticket } from "../processes/lease.ts";

/** The slots and the writer lease, each first in, first out. Waiting calls pass background lanes. */
export class Scheduler {
  /** Never wait for it in a slot: its holder may be waiting for that slot. */
  readonly lease: Lease;
  readonly #backgroundShare = new PQueue();
  readonly #slots = new PQueue();
  readonly #inSlots = new Set<Ticket>();

  constructor(leaseFolder: () => string) {
    this.lease = new Lease(leaseFolder);
  }

  set limit(limit: number) {
    this.#slots.concurrency = limit;
    this.#backgroundShare.concurrency = Math.max(1, limit - 1);
  }

  get limit(): number {
    return this.#slots.concurrency;
  }

  /** Slots that no lane holds or waits for. */
  get unwanted(): number {
    return this.#slots.concurrency - this.#slots.pending - this.#slots.size;
  }

  /** Why a waiting call would wait for a child that has no reason to hurry. */
  obstacle(needsLease: boolean): string | undefined {
    const writer = needsLease ? this.lease.holder : undefined;
    if (writer?.isDetached) return `${writer.name} holds the writer lease`;
    const holders = [...this.#inSlots].filter(({ isDetached }) => isDetached);
    if (holders.length >= this.limit)
      return `${holders.map(({ name }) => name).join(" and ")} holds the only free slot`;
  }

  /** Runs `work` in a slot. Rejects if it is aborted, or gives up on the lease, before it begins. */
  run<Result>(ticket: Ticket, needsLease: boolean, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const inSlot = (): Promise<Result> => {
      ticket.onWait("a free slot");
      return inTurn(this.#slots, ticket, signal, () => {
        this.#inSlots.add(ticket);
        return work().finally(() => this.#inSlots.delete(ticket));
      });
    };
    const withLease = needsLease ? () => this.lease.hold(ticket, signal, inSlot) : inSlot;
    if (!ticket.isDetached) return withLease();
    // The share comes first, or a lane that cannot start yet would keep waiting calls from the lease.
    ticket.onWait("a free slot");
    return inTurn(this.#backgroundShare, ticket, signal, withLease);
  }
}
