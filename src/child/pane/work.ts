import { sharesTree, writingTools } from "../../contract/identity.ts";
import { TURN_SECONDS } from "../../contract/limits.ts";
import type { TurnReport } from "../../contract/result.ts";
import { lazily } from "../../host/lazily.ts";
import { Lease, type Ticket } from "../../processes/lease.ts";
import type { Sightings } from "../../work/sightings.ts";
import type { Workplace } from "../../work/workplace.ts";
import type { PaneBrief } from "./brief.ts";

/** A writing pane's hold on the tree for one turn: the writer lease and the snapshots, or its private copy. */
export class PaneWork {
  workplace: Workplace | undefined;
  readonly #brief: PaneBrief;
  readonly #lease: Lease;
  readonly #ticket: Ticket;
  readonly #closed = Promise.withResolvers<void>();

  constructor(brief: PaneBrief, timeoutSeconds: number | undefined, onWait: Ticket["onWait"]) {
    const { id, handle } = brief.heading;
    this.#brief = brief;
    this.#lease = new Lease(() => brief.site.leaseFolder);
    this.#ticket = {
      name: `pane "${id}" (${handle})`,
      isDetached: true,
      patienceSeconds: timeoutSeconds ?? TURN_SECONDS.max,
      onWait,
    };
  }

  async open(turnId: string, sightings: Sightings, signal: AbortSignal): ReturnType<Workplace["open"]> {
    const { identity, site, copy, seed } = this.#brief;
    let workplace: Workplace | undefined;
    if (copy) {
      const { PrivateCopy } = await lazily(() => import("../../work/private-copy.ts"));
      workplace = new PrivateCopy(site, copy).forTurn({
        seed,
        turnId,
        staysOpen: true,
        withLease: (work) => this.#lease.hold(this.#ticket, signal, work),
      });
    } else if (sharesTree(identity)) {
      const { SharedTree } = await lazily(() => import("../../work/shared-tree.ts"));
      await this.#takeLease(signal);
      workplace = new SharedTree(site, turnId, writingTools(identity), sightings);
    }
    const opened = await workplace?.open(signal);
    this.workplace = workplace;
    return opened ?? { notes: [] };
  }

  async close(report: TurnReport): Promise<TurnReport> {
    const measured = (await this.workplace?.close(report)) ?? report;
    this.#closed.resolve();
    return measured;
  }

  /** It is held until `close`. */
  #takeLease(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const held = (): Promise<void> => {
        resolve();
        return this.#closed.promise;
      };
      this.#lease.hold(this.#ticket, signal, held).catch(reject);
    });
  }
}
