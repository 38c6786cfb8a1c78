import PQueue from "p-queue";
import { emptyReport, failedLane, laneResult } from "../../contract/lane-result.ts";
import type { LaneHeading, LaneResult } from "../../contract/result.ts";
import type { Delegation } from "../../delegation/delegation.ts";
import type { Enrolment } from "../../delegation/enrol.ts";
import type { KnownChild } from "../../delegation/known-child.ts";
import type { LanePlan } from "../../plan/lane-plan.ts";
import { attempt } from "../../processes/timing.ts";
import type { Starter } from "../../storage/journal/records.ts";
import { messageOf } from "../../text/plain.ts";
import type { MultiplexerName } from "./multiplexers/choose.ts";
import { launchPane, preparePane } from "./pane-process.ts";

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
    const { registry } = this.#delegation;
    const { duty = enrolment.record.duty } = plan.heading;
    const { session } = enrolment.record;
    const heading = {
      ...plan.heading,
      handle: child.handle,
      sessionId: session.id,
      sessionFile: session.file,
      ...(duty && { duty }),
    };
    try {
      child.describe({ ...enrolment.record, ...(duty && { duty }) });
      await this.#opening.add(() => this.#post({ ...plan, heading }, child, enrolment, by, preferred));
      registry.refresh(child);
      return child.present(laneResult(heading, emptyReport(heading.model, "running")));
    } catch (error) {
      if (plan.origin.kind === "later turn") registry.refresh(child);
      else registry.forget(child);
      return failedLane(plan.heading, `The pane could not be opened. ${messageOf(error)}`);
    }
  }

  async #post(
    plan: LanePlan & { heading: LaneHeading },
    child: KnownChild,
    enrolment: Enrolment,
    by: Starter,
    preferred: MultiplexerName | undefined,
  ): Promise<void> {
    const { master, registry, ledger, conversations } = this.#delegation;
    const { heading, launch } = plan;
    const { record = enrolment.record, folder } = child;
    registry.follow(child);
    const isClosed = child.liveness === "dead";
    // The pane's Pi starts in the copy, and finds the project's own files there.
    const copy = isClosed && record.copy ? await this.#delegation.copyAt(record.copy) : undefined;
    const opened = await copy?.open(record.seed, master.ended);
    heading.notes.push(...(opened?.notes ?? []));
    await conversations.lookupFor(plan);
    const allowance = ledger.allowance();
    const task = [opened?.told.place, plan.task].filter(Boolean).join("\n\n");
    const letter = folder.post({ version: 1, by, heading, task, ...(allowance !== undefined && { allowance }) });
    if (!isClosed) return;
    try {
      const opening = { folder, record, launch, heading, paths: copy?.paths };
      enrolment.openSession(copy?.paths.cwd ?? master.cwd);
      preparePane(master, opening);
      child.saved.exitCause = undefined;
      delete child.saved.state.question;
      child.look();
      child.describe({ ...record, ...(await launchPane(master, opening, preferred)) });
    } catch (error) {
      // The caller hears of the failure, so no journal may report it again.
      attempt(() => folder.removeLetter(letter));
      throw error;
    }
  }
}
