import { existsSync } from "node:fs";
import { sharesTree } from "../contract/identity.ts";
import { newId } from "../contract/ids.ts";
import { emptyReport, endedReport, laneResult } from "../contract/lane-result.ts";
import { TEXT_BYTES, TURN_SECONDS } from "../contract/limits.ts";
import type { LaneHeading, LaneResult, TurnReport } from "../contract/result.ts";
import type { Borrower } from "../lending/borrower.ts";
import { briefFor } from "../lending/briefing.ts";
import { Lender } from "../lending/lender.ts";
import type { Questions } from "../lending/questions.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { GaveUp, type Ticket } from "../processes/lease.ts";
import { stampOf } from "../processes/liveness.js";
import { attempt } from "../processes/timing.ts";
import type { StartedChild } from "../runners/started-child.ts";
import type { Starter } from "../storage/journal/records.ts";
import { TurnJournal } from "../storage/journal/turn-journal.ts";
import { headBytes, messageOf } from "../text/plain.ts";
import type { ChildEvent } from "../turn/child.ts";
import { endingOf, runTurn, type Turn } from "../turn/run-turn.ts";
import type { PrivateCopy } from "../work/private-copy.ts";
import type { Workplace } from "../work/workplace.ts";
import type { Caller } from "./caller.ts";
import type { Conversations } from "./conversations.ts";
import { type Enrolment, sessionTime } from "./enrol.ts";
import type { KnownChild, RunningTurn } from "./known-child.ts";
import { type Books, recordEnd } from "./lane-end.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Spares } from "./spares.ts";
import type { Workplaces } from "./workplaces.ts";

export interface LaneParts extends Books {
  scheduler: Scheduler;
  spares: Spares;
  questions: Questions;
  conversations: Conversations;
  workplaces: Workplaces;
}

/** One turn of a `process` or `in-process` child, from its place in the queue to the end of its process. */
export class Lane implements RunningTurn {
  readonly turnId = newId();
  readonly isInBackground: boolean;
  /** Resolves when the child has answered. Never rejects. */
  readonly done: Promise<LaneResult>;
  readonly #plan: LanePlan;
  readonly #child: KnownChild;
  readonly #enrolment: Enrolment;
  readonly #caller: Caller;
  readonly #parts: LaneParts;
  readonly #journal: TurnJournal;
  readonly #ticket: Ticket;
  readonly #stop = new AbortController();
  readonly #signal: AbortSignal;
  readonly #answered = Promise.withResolvers<LaneResult>();
  readonly #heldMessages: string[] = [];
  readonly #heading: LaneHeading;
  #turn: Turn | undefined;
  #workplace: Workplace | undefined;
  #closed: Promise<TurnReport> | undefined;
  /** What it is doing before or after the child's own turn. */
  #outside: Partial<TurnReport> = {};
  #result: LaneResult | undefined;

  constructor(plan: LanePlan, child: KnownChild, enrolment: Enrolment, caller: Caller, parts: LaneParts) {
    const { signal, isDetached, kind, by } = caller;
    const { id, timeoutSeconds = TURN_SECONDS.usual } = plan.heading;
    this.#plan = plan;
    this.#child = child;
    this.#enrolment = enrolment;
    this.#caller = caller;
    this.#parts = parts;
    this.isInBackground = kind === "delivery";
    this.done = this.#answered.promise;
    this.#signal = signal ? AbortSignal.any([signal, this.#stop.signal]) : this.#stop.signal;
    this.#heading = Object.assign(plan.heading, { handle: child.handle });
    this.#journal = new TurnJournal(child.folder.path, this.turnId, by);
    this.#ticket = {
      name: `${isDetached ? "background " : ""}lane "${id}" (${child.handle}, in Pi process ${process.pid})`,
      isDetached,
      patienceSeconds: isDetached ? TURN_SECONDS.max : timeoutSeconds,
      onWait: (what) => this.#say(`waiting for ${what}`),
    };
  }

  /** Resolves when the child has gone and its slot and lease are free. Never rejects. */
  async run(earlierTurn: Promise<void>, copy: Promise<PrivateCopy> | undefined): Promise<void> {
    // It has no session yet, but a lane that is still in the queue at a crash is reported too.
    this.#journal.start(this.#heading, stampOf(process.pid));
    const { scheduler } = this.#parts;
    const { identity } = this.#plan.launch;
    const report = await scheduler
      .run(this.#ticket, sharesTree(identity), this.#signal, () => this.#inSlot(earlierTurn, copy))
      .catch((error: unknown) => this.#neverRan(error));
    this.#finish(await this.#measured(report));
    await copy?.then((made) => (this.#workplace ? made.removed : made.discard())).catch(() => {});
  }

  view(): LaneResult {
    const report = this.#turn?.progress() ?? emptyReport(this.#heading.model, "queued");
    return this.#result ?? laneResult(this.#heading, { ...report, ...this.#outside });
  }

  steer(text: string, by: Starter): boolean {
    if (this.#result || (this.#turn && !this.#turn.steer(text))) return false;
    if (!this.#turn) this.#heldMessages.push(text);
    if (by === "master") this.#journal.adopt();
    return true;
  }

  stop(reason: string): void {
    this.#stop.abort(reason);
  }

  note(text: string): void {
    this.#heading.notes = [...this.#heading.notes, text];
  }

  #say(doing: string | undefined): void {
    if (this.#outside.doing === doing) return;
    this.#outside = doing ? { doing } : {};
    attempt(() => this.#caller.onEvent?.({ type: "doing", what: doing ?? "" }));
  }

  async #inSlot(earlierTurn: Promise<void>, copy: Promise<PrivateCopy> | undefined): Promise<TurnReport> {
    const { master, ledger, spares, workplaces, scheduler } = this.#parts;
    const veto = this.#caller.veto?.() ?? ledger.exhausted();
    if (veto) this.stop(veto);
    await earlierTurn;
    this.#signal.throwIfAborted();
    if (!existsSync(master.cwd)) throw new Error(`the project's folder ${master.cwd} no longer exists.`);
    this.#say(copy ? "making its private copy" : "starting");
    const workplace = await workplaces.for(this.#plan, this.#child, copy, {
      turnId: this.turnId,
      withLease: (work) => scheduler.lease.hold(this.#ticket, this.#signal, work),
    });
    const { told, notes = [] } = (await workplace?.open(this.#signal)) ?? {};
    this.#workplace = workplace;
    for (const note of notes) this.note(note);
    return spares.with(this.#plan.launch, async (started) => {
      let report: TurnReport;
      try {
        report = await this.#converse(started, told ? [told.place, told.conflicts] : []);
        // The answer goes first. Ending a child takes time that the master need not wait.
        if (report.status === "succeeded" && !copy) this.#finish(await this.#measured(report));
      } finally {
        await started.end();
      }
      // A writer's commands must have ended before its work is measured, and before the master acts on its failure.
      return copy || this.#result ? report : this.#measured(report);
    });
  }

  async #converse(started: StartedChild, told: string[]): Promise<TurnReport> {
    const { master, questions, conversations, ledger } = this.#parts;
    const { record, openSession } = this.#enrolment;
    const { launch, task } = this.#plan;
    this.#signal.throwIfAborted();
    openSession(master.cwd);
    const borrower: Borrower = {
      id: this.#heading.id,
      launch,
      sessionId: record.session.id,
      lifelineFolder: started.lifeline?.folder,
      workplace: this.#workplace,
      ready: conversations.lookupFor(this.#plan),
      emit: (event) => {
        if (!this.#result) this.#turn?.receive(event);
      },
      stop: (reason) => this.stop(reason),
    };
    const lender = new Lender(master, questions, borrower);
    const inherited = conversations.inheritedBy(this.#plan);
    const sessionTimeMs = sessionTime(record, this.#child, master);
    started.brief(briefFor(borrower, { sessionFile: record.session.file, sessionTimeMs, inherited }, master), lender);
    Object.assign(this.#heading, { sessionId: record.session.id, sessionFile: record.session.file });
    // Its session has the whole of a script's long prompt from now on, and the heading is stored again and again.
    this.#heading.goal = headBytes(this.#heading.goal, TEXT_BYTES.goal);
    this.#journal.start(this.#heading, stampOf(process.pid));
    this.#say(undefined);
    const whole = [...told, task, ...this.#heldMessages].filter(Boolean).join("\n\n");
    const plan = { ...this.#heading, task: whole, capAt: (cost: number) => ledger.capAt(cost) };
    const turn = runTurn(started, plan, this.#signal, (event) => this.#see(event));
    this.#turn = turn;
    return turn.done.finally(() => lender.close());
  }

  #see(event: ChildEvent): void {
    const { origin, launch } = this.#plan;
    const turn = this.#turn;
    const isFirstReply = event.type === "usage" && turn?.progress().toolCalls === 0;
    if (isFirstReply && origin.kind === "fork" && origin.expectsCache)
      this.#parts.ledger.noteFork(launch.identity, event.usage);
    if (turn) this.#journal.see(event, turn.progress);
    if (event.type === "asking") this.#parts.registry.publish();
    this.#caller.onEvent?.(event);
  }

  async #measured(report: TurnReport): Promise<TurnReport> {
    if (!this.#workplace) return report;
    if (!this.#closed) this.#say("measuring its changes");
    this.#closed ??= this.#workplace.close(report);
    return this.#closed;
  }

  #neverRan(error: unknown): TurnReport {
    const failure = error instanceof GaveUp ? error.message : `The child could not start: ${messageOf(error)}`;
    const { kind, cause } = this.#signal.aborted ? endingOf(this.#signal) : { kind: "failed" as const, cause: failure };
    return endedReport(emptyReport(this.#heading.model, kind), kind, cause);
  }

  #finish(report: TurnReport): void {
    if (this.#result) return;
    this.#ticket.isDetached = false;
    const lane = { plan: this.#plan, child: this.#child, caller: this.#caller, journal: this.#journal };
    this.#result = recordEnd({ ...lane, report, hasBegun: this.#turn !== undefined }, this.#parts);
    this.#answered.resolve(this.#result);
  }
}
