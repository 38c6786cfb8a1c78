import type { Config } from "../config/load.ts";
import { type Identity, splitModel } from "../contract/identity.ts";
import type { LaneResult } from "../contract/result.ts";
import { addSpending, promptTokens, type Spending, type Usage } from "../contract/usage.ts";
import type { Master } from "../host/master.ts";
import { messageOf } from "../text/plain.ts";
import { type Cap, nearestCap } from "../turn/cost-cap.ts";

const USAGE_KIND = "dede";
const FORKS_WEIGHED = 3;

/** Puts what children cost into Pi's own total, by model, and holds it against the person's limits. */
export class Ledger {
  limits: Config["maxCost"] = {};
  readonly #master: Master;
  readonly #sessionCost: () => number;
  readonly #forkHits = new Map<string, number[]>();
  readonly #sessionIds = new Set<string>();
  #spending: Spending = {};

  /** `sessionCost` is what all of this session's children have spent, those at work included. */
  constructor(master: Master, sessionCost: () => number) {
    this.#master = master;
    this.#sessionCost = sessionCost;
  }

  /** The limit that a lane which has spent `laneCost` is nearest to. */
  capAt(laneCost: number): Cap | undefined {
    return nearestCap(this.limits, laneCost, this.#sessionCost);
  }

  /** Why nothing may start. */
  exhausted(): string | undefined {
    const cap = this.capAt(0);
    if (cap && cap.share >= 1) return `Children have reached ${cap.name}. Only the user can raise maxCost.session.`;
  }

  /** The shares of their inherited tokens that the latest forks on a model read from its cache. */
  forkHits(model: string): readonly number[] {
    return this.#forkHits.get(model) ?? [];
  }

  /** `first` is the usage of a fork's first request. */
  noteFork({ model, pin }: Identity, first: Usage): void {
    const inherited = Math.min(pin?.tokens ?? 0, promptTokens(first));
    if (inherited === 0) return;
    const hits = [...this.forkHits(model), Math.min(1, first.cacheRead / inherited)];
    this.#forkHits.set(model, hits.slice(-FORKS_WEIGHED));
  }

  /** For a turn that may have been booked before a crash. It books only what the session does not hold already. */
  bookOnce(result: LaneResult, deliveryId: string): void {
    const entries = this.#master.session.sessionManager.getEntries();
    const booked = entries.flatMap((entry) =>
      entry.type === "usage" && entry.note === deliveryId ? `${entry.provider}/${entry.model}` : [],
    );
    this.book(result, deliveryId, booked);
  }

  book(result: LaneResult, deliveryId: string, booked: readonly string[] = []): void {
    if (result.sessionId !== "" && booked.length === 0) this.#sessionIds.add(result.sessionId);
    for (const [name, usage] of Object.entries(result.usageByModel)) {
      if (booked.includes(name) || usage.totalTokens + usage.cost.total === 0) continue;
      const { provider, id: model } = splitModel(name);
      this.#spending = addSpending(this.#spending, name, usage);
      try {
        this.#master.pi.appendUsage({ kind: USAGE_KIND, provider, model, usage, note: deliveryId });
      } catch (error) {
        // A full disk must not cost the answer too.
        result.notes = [...result.notes, `Its cost could not be saved: ${messageOf(error)}`];
      }
    }
  }

  /** What has been booked since this was last asked. */
  takeRecent(): { children: number; spending: Spending } {
    const recent = { children: this.#sessionIds.size, spending: this.#spending };
    this.#sessionIds.clear();
    this.#spending = {};
    return recent;
  }
}
