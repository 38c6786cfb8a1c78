import { newId } from "../contract/ids.ts";
import { STRUCTURED_TEXT_BYTES } from "../contract/limits.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { Lane } from "../delegation/lane.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import type { Starter } from "../storage/journal/records.ts";
import { TurnJournal } from "../storage/journal/turn-journal.ts";
import { headBytes, messageOf } from "../text/plain.ts";
import type { BackgroundChild } from "./background-child.ts";
import type { Deliveries } from "./deliveries.ts";
import { deliveryId } from "./store.ts";
import type { Tracker } from "./tracker.ts";

/** Runs process and in-process lanes that nobody waits for, and writes their journals. */
export class Lanes {
  readonly #delegation: Delegation;
  readonly #tracker: Tracker;
  readonly #deliveries: Deliveries;
  readonly #journals = new Map<string, TurnJournal>();

  constructor(delegation: Delegation, tracker: Tracker, deliveries: Deliveries) {
    this.#delegation = delegation;
    this.#tracker = tracker;
    this.#deliveries = deliveries;
  }

  start(plan: LanePlan, by: Starter): LaneResult {
    let sessionId = "";
    const lane: Lane = this.#delegation.start(plan, {
      isBackground: true,
      onEvent: (event) => {
        if (sessionId !== lane.heading.sessionId) journal.start(lane.heading);
        sessionId = lane.heading.sessionId;
        journal.see(event, () => lane.report);
      },
    });
    const child = this.#tracker.child(lane.handle);
    const journal = new TurnJournal(child.saved.folder, newId(), by);
    child.lane = lane;
    this.#journals.set(lane.handle, journal);
    // It has no session yet, but a lane that is still in the queue at a crash is reported too.
    journal.start(lane.heading);
    this.#tracker.refresh(child);
    void lane.done.then(() => this.#complete(child, lane, journal));
    return lane.view();
  }

  adopt(handle: string): void {
    this.#journals.get(handle)?.adopt();
  }

  #complete(child: BackgroundChild, lane: Lane, journal: TurnJournal): void {
    const { master } = this.#delegation;
    try {
      journal.complete(lane.heading, lane.report, master.agentDir);
    } catch (error) {
      this.#tracker.follow(child);
      delete child.saved.state.open;
      lane.note(`This result could not be saved: ${messageOf(error)}`);
      const result = { ...lane.view(), finalText: headBytes(lane.report.finalText, STRUCTURED_TEXT_BYTES) };
      const id = deliveryId(master, child.handle, journal.turnId);
      this.#deliveries.post({ id, wake: journal.by === "master", source: { result } });
    }
    child.lane = undefined;
    this.#journals.delete(child.handle);
    this.#tracker.refresh(child);
  }
}
