import { newHandle } from "../contract/ids.ts";
import { laneResult, withOffer } from "../contract/lane-result.ts";
import { canWrite } from "../contract/profiles.ts";
import type { LaneHeading, LaneResult, TurnReport } from "../contract/result.ts";
import type { LanePlan, Lineage } from "../plan/lane-plan.ts";
import type { LaunchedChild } from "../runners/launch.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { type ChildEvent, PREFIX_MISMATCH } from "../turn/child.ts";
import { emptyReport } from "../turn/fold.ts";
import { cancelReason, runTurn, type Turn } from "../turn/run-turn.ts";
import type { Lineages } from "./lineages.ts";
import type { Scheduler, Ticket } from "./scheduler.ts";
import type { Spares } from "./spares.ts";

export interface LaneOptions {
  signal?: AbortSignal | undefined;
  isBackground?: boolean;
  onEvent?(event: ChildEvent): void;
  /** Asked when the lane gets its slot. A string is the reason not to start. */
  veto?(): string | undefined;
}

interface Resources {
  lineages: Lineages;
  scheduler: Scheduler;
  children: Spares;
}

/** One turn of one child, from its claim on a handle to the end of its process. */
export class Lane {
  readonly handle: string;
  /** Resolves when the child has answered. Never rejects. */
  readonly done: Promise<LaneResult>;
  /** Resolves later, when the child has gone and its slot and lease are free. */
  readonly stopped: Promise<void>;
  readonly #resources: Resources;
  readonly #options: LaneOptions;
  readonly #ticket: Ticket;
  readonly #stop = new AbortController();
  readonly #signal: AbortSignal;
  readonly #answered = Promise.withResolvers<LaneResult>();
  readonly #heldMessages: string[] = [];
  #heading: LaneHeading;
  #turn: Turn | undefined;
  #report: TurnReport | undefined;

  constructor(plan: LanePlan, resources: Resources, options: LaneOptions) {
    const { signal, isBackground = false } = options;
    this.handle = plan.origin.kind === "new" ? newHandle() : plan.origin.lineage.handle;
    this.#resources = resources;
    this.#options = options;
    this.#signal = signal ? AbortSignal.any([signal, this.#stop.signal]) : this.#stop.signal;
    this.#heading = { ...plan.heading, ...(isBackground && { handle: this.handle }) };
    const name = `${isBackground ? "background " : ""}lane "${plan.heading.id}" (${this.handle})`;
    this.#ticket = { name, isBackground, writes: canWrite(plan.launch.identity.tools) };
    resources.lineages.claim(this.handle, isBackground ? plan.launch.identity : undefined);
    this.done = this.#answered.promise;
    this.stopped = resources.scheduler
      .run(this.#ticket, this.#signal, () => this.#run(plan))
      .catch((error) => this.#neverRan(plan, error));
  }

  get heading(): LaneHeading {
    return this.#heading;
  }

  get report(): TurnReport {
    return this.#report ?? this.#turn?.progress() ?? emptyReport(this.#heading.model, "queued");
  }

  view(): LaneResult {
    return laneResult(this.#heading, this.report);
  }

  /** False when the turn is over. */
  steer(text: string): boolean {
    if (this.#turn || this.#report) return !this.#report && Boolean(this.#turn?.steer(text));
    this.#heldMessages.push(text);
    return true;
  }

  stop(reason: string): void {
    this.#stop.abort(reason);
  }

  note(text: string): void {
    this.#heading = { ...this.#heading, notes: [...this.#heading.notes, text] };
  }

  async #run(plan: LanePlan): Promise<void> {
    const veto = this.#options.veto?.();
    if (veto) this.stop(veto);
    if (plan.origin.kind !== "new") await plan.origin.lineage.stopped;
    this.#signal.throwIfAborted();
    const fallback = await this.#resources.children.with(plan.launch, (launched) => this.#turnOf(launched, plan));
    if (!fallback) return;
    const { notes, handle } = this.#heading;
    this.#heading = { ...fallback.heading, notes, ...(handle && { handle }) };
    await this.#run(fallback);
  }

  /** Resolves when the child has gone, with the plan to try next if there is one. */
  async #turnOf(launched: LaunchedChild, plan: LanePlan): Promise<LanePlan | undefined> {
    const { runtime, identity } = plan.launch;
    const { session } = launched;
    try {
      this.#signal.throwIfAborted();
      launched.assign(this.#heading.id, identity);
    } catch (error) {
      await launched.discard();
      throw error;
    }
    this.#heading = { ...this.#heading, sessionId: session.id, sessionFile: session.file };
    const task = [plan.task, ...this.#heldMessages].join("\n\n");
    const { model, timeoutSeconds, continuationIndex: index = 0 } = this.#heading;
    this.#turn = runTurn(launched.child, { task, model, timeoutSeconds }, this.#signal, (event) =>
      this.#options.onEvent?.(event),
    );
    const report = await this.#turn.done;
    if (plan.fallback && report.errorMessage?.includes(PREFIX_MISMATCH)) {
      this.#turn = undefined;
      await launched.discard();
      return plan.fallback;
    }
    const lineage = {
      handle: this.handle,
      runtime,
      identity,
      session,
      index,
      stopped: this.stopped,
      repliedAs: report.model,
    };
    if (report.status === "succeeded") {
      // The answer goes first. Ending a child takes time that the master need not wait.
      this.#finish(report, lineage, report.status);
      await launched.stop();
    } else {
      // A writer's commands must have ended before the master acts on its failure.
      await launched.stop();
      this.#finish(report, lineage, report.status);
    }
  }

  /** Nothing was written to the session, so a handle goes back as it was. */
  #neverRan({ origin }: LanePlan, error: unknown): void {
    const { aborted } = this.#signal;
    const errorMessage = aborted
      ? cancelReason(this.#signal)
      : oneLine(`The child could not start: ${messageOf(error)}`, 600);
    const report = { ...emptyReport(this.#heading.model, aborted ? "cancelled" : "failed"), errorMessage };
    if (origin.kind === "new") this.#finish(report, undefined, report.status);
    else this.#finish(report, origin.lineage, origin.kind === "resumed" ? "timed_out" : "succeeded");
  }

  #finish(report: TurnReport, lineage: Lineage | undefined, leftAs: TurnReport["status"]): void {
    if (this.#report) return;
    const { lineages } = this.#resources;
    this.#ticket.isBackground = false;
    lineages.release(this.handle, lineage, leftAs);
    const field = lineages.fieldFor(this.handle);
    this.#report = report;
    const result = this.view();
    this.#answered.resolve(field ? withOffer(result, { field, handle: this.handle }) : result);
  }
}
