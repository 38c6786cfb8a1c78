import PQueue from "p-queue";
import { emptyReport, failedLane, laneResult } from "../../contract/lane-result.ts";
import type { LaneResult } from "../../contract/result.ts";
import type { Delegation } from "../../delegation/delegation.ts";
import type { Enrolment } from "../../delegation/enrol.ts";
import type { KnownChild } from "../../delegation/known-child.ts";
import type { LanePlan } from "../../plan/lane-plan.ts";
import { attempt } from "../../processes/timing.ts";
import type { Starter } from "../../storage/journal/records.ts";
import { messageOf } from "../../text/plain.ts";
import type { MultiplexerName } from "./multiplexers/choose.ts";
import { launchPane, preparePane } from "./pane-process.ts";

interface Sending {
  plan: LanePlan;
  child: KnownChild;
  enrolment: Enrolment;
  by: Starter;
}

/** Gives panes their tasks. A pane runs its own turns and writes its own journal. */
export class Panes {
  readonly #delegation: Delegation;
  /** One opens at a time, because a multiplexer places each by where the last one went. */
  readonly #opening = new PQueue({ concurrency: 1 });

  constructor(delegation: Delegation) {
    this.#delegation = delegation;
  }

  get open(): KnownChild[] {
    return this.#delegation.registry.all().filter((child) => child.isPane && child.liveness !== "dead");
  }

  /** Settles when no pane is being opened. */
  settled(): Promise<void> {
    return this.#opening.onIdle();
  }

  /** Posts a task, and opens the pane if it is new or gone. The pane steers its turn or starts the next. */
  async send(
    plan: LanePlan,
    child: KnownChild,
    enrolment: Enrolment,
    by: Starter,
    preferred: MultiplexerName | undefined,
  ): Promise<LaneResult> {
    const { registry, conversations } = this.#delegation;
    const { record } = enrolment;
    const duty = plan.heading.duty ?? record.duty;
    const session = { sessionId: record.session.id, sessionFile: record.session.file };
    const heading = { ...plan.heading, ...session, handle: child.handle, ...(duty && { duty }) };
    const sending = { plan: { ...plan, heading }, child, enrolment, by };
    try {
      child.describe({ ...record, ...(duty && { duty }) });
      await this.#opening.add(async () => {
        await conversations.lookupFor(plan);
        registry.follow(child);
        if (child.liveness === "dead") await this.#open(sending, preferred);
        else this.#post(sending);
      });
      registry.refresh(child);
      return child.present(laneResult(heading, emptyReport(heading.model, "running")));
    } catch (error) {
      if (plan.origin.kind === "later turn") registry.refresh(child);
      else registry.forget(child);
      return failedLane(plan.heading, `The pane could not be opened. ${messageOf(error)}`);
    }
  }

  #post({ plan, child, by }: Sending, preface: string[] = []): string {
    const task = [...preface, plan.task].filter(Boolean).join("\n\n");
    return child.folder.post({ version: 1, by, heading: plan.heading, task }, this.#delegation.ledger.limits);
  }

  async #open(sending: Sending, preferred: MultiplexerName | undefined): Promise<void> {
    const { master } = this.#delegation;
    const { plan, child, enrolment } = sending;
    const { heading, launch } = plan;
    const { record = enrolment.record, folder } = child;
    // The pane's Pi starts in the copy, and finds the project's own files there.
    const copy = record.copy ? await this.#delegation.copyAt(record.copy) : undefined;
    const { told, notes = [] } = (await copy?.open(record.seed, master.ended)) ?? {};
    heading.notes.push(...notes);
    const letter = this.#post(sending, told && [told.place]);
    try {
      const opening = { folder, record, launch, heading, paths: copy?.paths };
      enrolment.openSession(copy?.paths.cwd ?? master.cwd);
      preparePane(master, opening);
      // These were so of its last Pi.
      child.verdict = undefined;
      child.saved.exitCause = undefined;
      delete child.saved.state.question;
      child.look();
      child.describe({ ...record, ...(await launchPane(master, opening, preferred)) });
    } catch (error) {
      // The caller hears of the failure, so no journal may report it again.
      attempt(() => folder.removeLetter(letter));
      // A copy that holds no work goes at the end of a turn. Nothing of a failed one lands, so it needs no lease.
      await copy
        ?.forTurn({ seed: record.seed, withLease: (work) => work() })
        .close(emptyReport(heading.model, "failed"));
      throw error;
    }
  }
}
