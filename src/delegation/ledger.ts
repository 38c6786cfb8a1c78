import { splitModel } from "../contract/identity.ts";
import type { LaneResult } from "../contract/result.ts";
import { addSpending, type Spending } from "../contract/usage.ts";
import type { Master } from "../host/master.ts";
import { messageOf } from "../text/plain.ts";

const USAGE_KIND = "dede";

/** Puts what children cost into Pi's own total, by model. */
export class Ledger {
  readonly #master: Master;
  #children = 0;
  #spending: Spending = {};

  constructor(master: Master) {
    this.#master = master;
  }

  /** With a `deliveryId`, it books only what the session does not hold under that id already. */
  book(result: LaneResult, deliveryId?: string): void {
    const { pi, session } = this.#master;
    const booked = deliveryId
      ? session.sessionManager
          .getEntries()
          .flatMap((entry) =>
            entry.type === "usage" && entry.note === deliveryId ? `${entry.provider}/${entry.model}` : [],
          )
      : [];
    if (result.sessionId !== "" && booked.length === 0) this.#children++;
    for (const [name, usage] of Object.entries(result.usageByModel)) {
      if (booked.includes(name) || usage.totalTokens + usage.cost.total === 0) continue;
      const { provider, id: model } = splitModel(name);
      this.#spending = addSpending(this.#spending, name, usage);
      try {
        pi.appendUsage({ kind: USAGE_KIND, provider, model, usage, note: deliveryId ?? `dede: ${result.id}` });
      } catch (error) {
        // A full disk must not cost the answer too.
        result.notes = [...result.notes, `Its cost could not be saved: ${messageOf(error)}`];
      }
    }
  }

  /** What has been booked since this was last asked. */
  takeRecent(): { children: number; spending: Spending } {
    const recent = { children: this.#children, spending: this.#spending };
    this.#children = 0;
    this.#spending = {};
    return recent;
  }
}
