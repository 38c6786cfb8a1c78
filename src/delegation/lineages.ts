import { LRUCache } from "lru-cache";
import type { Identity } from "../contract/identity.ts";
import { IDLE_LINEAGES } from "../contract/limits.ts";
import type { LaneStatus } from "../contract/result.ts";
import type { Found, HandleField, Lineage } from "../plan/lane-plan.ts";
import { oneLine } from "../text/plain.ts";

const GONE_REMEMBERED = 200;

/** The handles of this master session. A handle is in one place at a time, so it has one state. */
export class Lineages {
  /** Panes never expire and are never claimed: a pane puts its own turns in order. */
  readonly panes = new Map<string, Lineage>();
  readonly #timedOut = new Map<string, Lineage>();
  /** With an identity, the lane is in the background and can be steered. */
  readonly #busy = new Map<string, Identity | undefined>();
  /** The children of running scripts, with a lineage while they are idle. */
  readonly #reserved = new Map<string, Lineage | undefined>();
  readonly #gone = new LRUCache<string, string>({ max: GONE_REMEMBERED });
  readonly #finished = new LRUCache<string, Lineage>({
    max: IDLE_LINEAGES.count,
    ttl: IDLE_LINEAGES.minutes * 60_000,
    // Otherwise the cache keeps a timer for its clock.
    ttlResolution: 0,
    perf: Date,
    dispose: (lineage, _, reason) => {
      if (reason === "evict") this.#forget(lineage, `expired: only the latest ${IDLE_LINEAGES.count} are kept`);
      if (reason === "expire") this.#forget(lineage, `expired after ${IDLE_LINEAGES.minutes} idle minutes`);
    },
  });

  /** The field that takes this handle now, if any does. */
  fieldFor(handle: string): HandleField | undefined {
    if (this.#timedOut.has(handle)) return "resume";
    return this.#finished.has(handle) || this.#reserved.get(handle) || this.panes.has(handle)
      ? "continueFrom"
      : undefined;
  }

  find(handle: string): Found {
    this.#finished.purgeStale();
    const pane = this.panes.get(handle);
    if (pane) return { kind: "idle", lineage: pane, takes: "either" };
    const lineage = this.#finished.peek(handle) ?? this.#reserved.get(handle) ?? this.#timedOut.get(handle);
    if (lineage) return { kind: "idle", lineage, takes: this.#timedOut.has(handle) ? "resume" : "continueFrom" };
    const identity = this.#busy.get(handle);
    if (identity) return { kind: "running", identity };
    const state = this.#busy.has(handle)
      ? "is busy in another call"
      : (this.#gone.get(handle) ?? "is unknown: handles end when the master's session ends or reloads");
    const live = [...this.#finished.keys(), ...this.#timedOut.keys(), ...this.panes.keys()];
    const list = live.map((each) => `${each} (${this.fieldFor(each)})`).join(", ");
    return { kind: "refused", why: `the handle ${oneLine(handle, 60)} ${state}. Live handles: ${list || "none"}.` };
  }

  /** A script may continue any of its children, and they must not push out the master's. */
  reserve(handle: string, until: AbortSignal): void {
    this.#reserved.set(handle, undefined);
    until.addEventListener("abort", () => this.#reserved.delete(handle), { once: true });
  }

  claim(handle: string, steerable: Identity | undefined): void {
    this.#finished.delete(handle);
    this.#timedOut.delete(handle);
    if (this.#reserved.has(handle)) this.#reserved.set(handle, undefined);
    this.#busy.set(handle, steerable);
  }

  /** `lineage` is absent when the child never got as far as a session. */
  release(handle: string, lineage: Lineage | undefined, status: LaneStatus): void {
    this.#busy.delete(handle);
    if (!lineage) return;
    if (status === "succeeded") (this.#reserved.has(handle) ? this.#reserved : this.#finished).set(handle, lineage);
    else if (status === "timed_out") this.#timedOut.set(handle, lineage);
    else this.#forget(lineage, `ended when its child ${status === "failed" ? "failed" : "was cancelled"}`);
  }

  #forget({ handle, session }: Lineage, why: string): void {
    this.#gone.set(handle, `${why} (its conversation: pi --session ${session.id})`);
  }
}
