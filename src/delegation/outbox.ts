import { createHash } from "node:crypto";
import { join } from "node:path";
import type { Master } from "../host/master.ts";
import { type Lock, tryLock } from "../processes/lock.ts";
import type { News } from "../storage/journal/saved-child.ts";
import { writeJsonFile } from "../storage/json-file.ts";
import { type ChildState, type Intent, openState, type State } from "../storage/state-file.ts";
import { messageOf } from "../text/plain.ts";

/** The results that the master's session has yet to receive, and how far each journal has been read: `state.json`. */
export class Outbox {
  readonly #master: Master;
  readonly #file: string;
  readonly #state: State;
  readonly #receipts: Set<string>;
  #lock: Lock | undefined;

  constructor(master: Master) {
    const { file, state, unreadable } = openState(master.sessionFolder);
    this.#master = master;
    this.#file = file;
    this.#state = state;
    this.#receipts = new Set(state.receipts);
    for (const path of unreadable)
      master.warnOnce(
        `${path} is damaged or from a newer pi-dede. It is kept as it is, and the journals are read instead.`,
      );
  }

  get intents(): readonly Intent[] {
    return this.#state.intents;
  }

  get handles(): string[] {
    return Object.keys(this.#state.children);
  }

  get isOwned(): boolean {
    return this.#lock !== undefined;
  }

  /** Only one Pi at a time may keep a session's results. Gives the reason why this one cannot. */
  own(): string | undefined {
    if (this.#lock) return undefined;
    const { sessionFolder } = this.#master;
    try {
      const lock = tryLock(join(sessionFolder, "owner"), { name: `another Pi (process ${process.pid})` });
      if ("heldBy" in lock) return `${lock.heldBy} has this session open, and its children report there`;
      this.#lock = lock;
      this.#takeOver(openState(sessionFolder).state);
    } catch (error) {
      return messageOf(error);
    }
  }

  /** The same in every process, so that a master that returns knows what it has had. */
  deliveryId(handle: string, turnId: string): string {
    return createHash("sha256")
      .update([this.#master.session.sessionId, handle, turnId].join("\n"))
      .digest("hex")
      .slice(0, 24);
  }

  stateOf(handle: string): ChildState {
    this.#state.children[handle] ??= { cursor: 0, turns: [] };
    return this.#state.children[handle];
  }

  forget(handle: string): void {
    delete this.#state.children[handle];
  }

  /** Whether there is something new to deliver. Save it with the cursor that passed it. */
  takeNews(handle: string, { completions, taken }: News): boolean {
    const idOf = (turnId: string): string => this.deliveryId(handle, turnId);
    const fresh = completions.filter(({ turnId }) => !taken.includes(turnId) && !this.#receipts.has(idOf(turnId)));
    if (taken.length > 0) this.drop(taken.map(idOf));
    for (const { turnId, by, report } of fresh) {
      // Whoever stopped a turn is there, and the master must not start it again over their head.
      const wake = by === "master" && report.status !== "cancelled";
      this.#state.intents.push({ id: idOf(turnId), wake, source: { handle, turnId } });
    }
    return fresh.length > 0;
  }

  /** Adds an intent, or replaces the one with its id. */
  post(intent: Intent): void {
    this.drop([intent.id]);
    this.#state.intents.push(intent);
    this.save();
  }

  /** What is pending now, for one child or for all, will be delivered without waking the master. */
  hush(handle?: string): void {
    for (const intent of this.#state.intents)
      if (!handle || intent.id === handle || ("handle" in intent.source && intent.source.handle === handle))
        intent.wake = false;
  }

  drop(ids: readonly string[]): void {
    this.#state.intents = this.#state.intents.filter(({ id }) => !ids.includes(id));
  }

  acknowledge(ids: ReadonlySet<unknown>): void {
    const received = this.#state.intents.flatMap(({ id }) => (ids.has(id) ? id : []));
    if (received.length === 0) return;
    this.drop(received);
    for (const id of received) this.#receipts.add(id);
    this.save();
  }

  /** If this fails the state is still right in memory, and the journals can rebuild it. */
  save(): void {
    try {
      if (this.#lock) writeJsonFile(this.#file, { ...this.#state, receipts: [...this.#receipts] });
    } catch (error) {
      this.#master.warnOnce(`${this.#file} cannot be saved: ${Object(error).code ?? messageOf(error)}`);
    }
  }

  close(): void {
    this.save();
    this.#lock?.release();
    this.#lock = undefined;
  }

  /** The last owner may have gone on since we read the file. What the journals hold is found again, and the rest is not. */
  #takeOver({ intents, receipts }: State): void {
    const unjournalled = intents.filter(({ source }) => !("turnId" in source));
    this.drop([...receipts, ...unjournalled.map(({ id }) => id)]);
    for (const id of receipts) this.#receipts.add(id);
    for (const { ifInterrupted: _, ...intent } of unjournalled) this.#state.intents.push(intent);
  }
}
