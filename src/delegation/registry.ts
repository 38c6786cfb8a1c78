import { EventEmitter } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { newHandle } from "../contract/ids.ts";
import { IDLE_HANDLES } from "../contract/limits.ts";
import type { Master } from "../host/master.ts";
import type { EarlierChild, Planning } from "../plan/lane-plan.ts";
import { attempt } from "../processes/timing.ts";
import { watchFolder } from "../processes/watch.ts";
import { recordFile } from "../storage/child-record.ts";
import { SavedChild } from "../storage/journal/saved-child.ts";
import { TurnJournal } from "../storage/journal/turn-journal.ts";
import { isHandle, namesIn } from "../storage/paths.ts";
import { counted, messageOf, oneLine } from "../text/plain.ts";
import { KnownChild } from "./known-child.ts";
import type { Outbox } from "./outbox.ts";
import { overdue } from "./pane-deadline.ts";

const NAMES_LISTED = 12;

function idleHandles(): LRUCache<string, KnownChild> {
  return new LRUCache({
    max: IDLE_HANDLES.count,
    ttl: IDLE_HANDLES.minutes * 60_000,
    // Otherwise the cache keeps a timer for its clock.
    ttlResolution: 0,
    perf: Date,
    dispose(child, _, reason) {
      if (reason === "evict") child.expiry = `expired: only the latest ${IDLE_HANDLES.count} are kept`;
      if (reason === "expire") child.expiry = `expired after ${IDLE_HANDLES.minutes} idle minutes`;
      child.offer = undefined;
    },
  });
}

function whyEnded({ expiry, unsaved, saved }: KnownChild): string {
  const { status } = unsaved ?? saved.lastTurn ?? {};
  if (expiry) return expiry;
  if (status === "failed" || status === "cancelled")
    return `ended when its child ${status === "failed" ? "failed" : "was cancelled"}`;
  return "ended when the master's session last ended or reloaded";
}

function onlyOneCalled(name: string, children: KnownChild[]): KnownChild | undefined {
  const called = children.filter(({ id }) => id === name);
  return called.length === 1 ? called[0] : undefined;
}

export const nameList = (children: readonly { id: string; handle: string }[]): string =>
  children
    .slice(-NAMES_LISTED)
    .map(({ id, handle }) => `${id} (${handle})`)
    .join(", ") || "none";

/** Every child of this master session, in the order they began, kept in step with their journals and their processes. */
export class Registry {
  /** Emits `change`. */
  readonly events = new EventEmitter().setMaxListeners(0);
  readonly #master: Master;
  readonly #outbox: Outbox;
  readonly #children = new Map<string, KnownChild>();
  readonly #offers = { continueFrom: idleHandles(), resume: idleHandles() };

  constructor(master: Master, outbox: Outbox) {
    this.#master = master;
    this.#outbox = outbox;
    const onDisk = new Set(namesIn(master.sessionFolder).filter(isHandle));
    for (const handle of new Set([...outbox.handles, ...onDisk])) {
      if (onDisk.has(handle)) this.#catchUp(this.add(handle));
      else outbox.forget(handle);
    }
  }

  all(): KnownChild[] {
    for (const offers of Object.values(this.#offers)) offers.purgeStale();
    return [...this.#children.values()];
  }

  get(handle: string): KnownChild | undefined {
    return this.#children.get(handle);
  }

  add(handle = newHandle()): KnownChild {
    const child = new KnownChild(
      new SavedChild(join(this.#master.sessionFolder, handle), this.#outbox.stateOf(handle)),
    );
    this.#children.set(handle, child);
    return child;
  }

  /** For a pane that never opened. */
  forget({ handle, folder, watch }: KnownChild): void {
    watch?.abort();
    this.#children.delete(handle);
    this.#outbox.forget(handle);
    attempt(() => rmSync(folder.path, { recursive: true, force: true }));
  }

  /** A script may continue any of its children until `heldUntil`, and they must not push out the master's. */
  offer(child: KnownChild, offer: KnownChild["offer"], heldUntil?: AbortSignal): void {
    for (const offers of Object.values(this.#offers)) offers.delete(child.handle);
    child.expiry = undefined;
    child.offer = offer;
    if (!offer) return;
    const lapse = (): void => {
      if (child.offer !== offer) return;
      child.offer = undefined;
      child.expiry = "ended with its workflow";
    };
    if (!heldUntil) this.#offers[offer.field].set(child.handle, child);
    else if (heldUntil.aborted) lapse();
    else heldUntil.addEventListener("abort", lapse, { once: true });
  }

  /** By handle, or by a lane's id where that can mean only one child. */
  find(name: string): ReturnType<Planning["find"]> {
    const all = this.all();
    const child = this.get(name) ?? onlyOneCalled(name, all);
    if (!child)
      return {
        why: `the handle ${oneLine(name, 60)} is unknown in this session. The latest children: ${nameList(all)}.`,
      };
    if (child.watch) this.refresh(child);
    const { handle, record, offer, turn } = child;
    if (!record)
      return {
        why: `the record of ${handle} is missing or damaged, or it is older than pi-dede 0.2.0: ${recordFile(child.folder.path)}`,
      };
    const running = turn?.isInBackground ? "steerable" : "running";
    const state: EarlierChild["state"] = child.isPane ? "pane" : child.isBusy ? running : "idle";
    const { heading, turns } = child.saved.state;
    const continuationIndex = child.isPane
      ? turns.length - (child.isBusy ? 0 : 1)
      : ((child.unsaved ?? heading)?.continuationIndex ?? 0);
    return {
      handle,
      record,
      state,
      offer,
      whyEnded: whyEnded(child),
      continuationIndex: Math.max(0, continuationIndex),
      lastTurn: () => child.resultOf(),
    };
  }

  /** The caller that waited has had this turn's result, so it is never delivered. */
  take(child: KnownChild, turnId: string): void {
    new TurnJournal(child.saved.folder, turnId, "master").noteTaken();
    this.#outbox.drop([this.#outbox.deliveryId(child.handle, turnId)]);
  }

  /** Whoever stops a child knows of it, so the master is not woken. */
  async stop(child: KnownChild, reason: string): Promise<void> {
    const { turn } = child;
    child.awaited++;
    turn?.stop(reason);
    // A pane that is still starting, or is wedged, cannot say so itself.
    if (child.isPane) child.verdict ??= { status: "cancelled", cause: reason || "Its pane was closed." };
    await (turn ? child.stopped : child.folder.close());
    this.follow(child);
    this.#outbox.hush(child.handle);
    child.awaited--;
    this.publish();
  }

  refresh(child: KnownChild): void {
    this.follow(child);
    this.publish();
  }

  publish(): void {
    this.events.emit("change");
  }

  /** Reads what is new, and tells nobody. Never throws. */
  follow(child: KnownChild): void {
    const { ended } = this.#master;
    try {
      child.look();
      this.#catchUp(child);
      if (child.liveness === "dead" && child.isBusy && this.#outbox.isOwned) {
        child.recordInterruption(this.#master);
        this.#catchUp(child);
      }
      if (child.isPane && child.liveness === "alive" && !child.verdict && this.#outbox.isOwned)
        this.#keepDeadline(child);
    } catch (error) {
      this.#master.warnOnce(`${child.saved.folder} cannot be followed: ${messageOf(error)}`);
    }
    // One that is dead and still busy could not be recorded, as on a full disk, and is tried again.
    if (child.turn || !child.isActive) {
      child.watch?.abort();
      child.watch = undefined;
    } else if (!child.watch) {
      child.watch = new AbortController();
      watchFolder(child.saved.folder, AbortSignal.any([ended, child.watch.signal]), () => this.refresh(child));
    }
  }

  #keepDeadline(child: KnownChild): void {
    child.verdict = overdue(child);
    if (child.verdict) attempt(() => child.folder.close());
  }

  #catchUp({ saved, handle, awaited }: KnownChild): void {
    try {
      const news = saved.catchUp();
      if (news.badLines > 0)
        this.#master.warnOnce(`Stepped over ${counted(news.badLines, "bad line")} in ${saved.journal}.`);
      // A waiting call has no need of the state file, which grows with the session.
      if (this.#outbox.takeNews(handle, news) && awaited === 0) this.#outbox.save();
    } catch (error) {
      this.#master.warnOnce(`${saved.journal} cannot be read: ${messageOf(error)}`);
    }
  }
}
