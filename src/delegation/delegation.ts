import { type Config, loadConfig } from "../config/load.ts";
import { passedOverIn } from "../config/profile.ts";
import type { Spending } from "../contract/usage.ts";
import type { Master, MasterRequest } from "../host/master.ts";
import { Questions } from "../lending/questions.ts";
import type { LanePlan, Planning } from "../plan/lane-plan.ts";
import { attempt } from "../processes/timing.ts";
import { messageOf } from "../text/plain.ts";
import type { PrivateCopy } from "../work/private-copy.ts";
import { siteOf } from "../work/site.ts";
import type { Caller } from "./caller.ts";
import { Conversations } from "./conversations.ts";
import { EarlyStart } from "./early-start.ts";
import { type Enrolment, enrol } from "./enrol.ts";
import type { KnownChild } from "./known-child.ts";
import { Lane, type LaneParts } from "./lane.ts";
import { Ledger } from "./ledger.ts";
import { Outbox } from "./outbox.ts";
import { Registry } from "./registry.ts";
import { Scheduler } from "./scheduler.ts";
import { copyAt, newCopyFolder, Spares, takesFreshCopy } from "./spares.ts";
import { Workplaces } from "./workplaces.ts";

/** What one master session holds for its children. Tool calls, background lanes and workflows all come through here. */
export class Delegation implements LaneParts {
  readonly master: Master;
  readonly outbox: Outbox;
  readonly registry: Registry;
  readonly scheduler: Scheduler;
  readonly spares: Spares;
  readonly earlyStart: EarlyStart;
  readonly ledger: Ledger;
  readonly questions: Questions;
  readonly conversations: Conversations;
  readonly workplaces: Workplaces;
  #reading: Promise<Config> | undefined;

  constructor(master: Master) {
    this.master = master;
    this.outbox = new Outbox(master);
    this.registry = new Registry(master, this.outbox);
    this.scheduler = new Scheduler(() => siteOf(master).leaseFolder);
    this.spares = new Spares(master, this.scheduler, () => this.earlyStart.retry());
    this.earlyStart = new EarlyStart(
      { readConfig: () => this.readConfig(), planning: (config) => this.planning(config, master.request) },
      this.spares,
    );
    this.ledger = new Ledger(master, () => this.registry.all().reduce((sum, { cost }) => sum + cost, 0));
    this.questions = new Questions(master);
    this.conversations = new Conversations(master);
    this.workplaces = new Workplaces(master, this.registry);
  }

  /** Callers that overlap share one reading, so that they go on, and join the queue, in the order they came. */
  readConfig(): Promise<Config> {
    this.#reading ??= this.#readConfig().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  async #readConfig(): Promise<Config> {
    const { master } = this;
    const config = await loadConfig(master);
    if (master.ended.aborted) throw new Error(master.ended.reason);
    this.scheduler.limit = config.maxConcurrent;
    this.ledger.limits = config.maxCost;
    for (const warning of passedOverIn(config)) master.warnOnce(warning);
    return config;
  }

  /** Plan and start in one tick, and nothing can take a handle in between. */
  planning(config: Config, request: MasterRequest | undefined): Planning {
    return {
      master: this.master,
      config,
      forkPoint: request && this.conversations.pointOf(request),
      forkHits: (model) => this.ledger.forkHits(model),
      readersInProcess: false,
      find: (handle) => this.registry.find(handle),
    };
  }

  /** The child whose turn a plan is, with its record. A new one is added to the registry. */
  enrol(plan: LanePlan, { kind, owner }: Caller, preparedCopy?: string): { child: KnownChild; enrolment: Enrolment } {
    const { origin, launch } = plan;
    const known = origin.kind === "later turn" && this.registry.get(origin.of.handle);
    if (known) return { child: known, enrolment: { record: origin.of.record, openSession: () => {} } };
    const child = this.registry.add();
    const copy = launch.identity.worktree ? (preparedCopy ?? newCopyFolder(this.master)) : undefined;
    const run = kind === "script" ? owner : undefined;
    return { child, enrolment: enrol(plan, this.conversations.stored(plan), child, { run, copy }, this.master) };
  }

  start(plan: LanePlan, caller: Caller): { child: KnownChild; lane: Lane } {
    const prepared = takesFreshCopy(plan) ? this.spares.takeCopy(caller.owner) : undefined;
    const { child, enrolment } = this.enrol(plan, caller, prepared?.folder);
    const { record, openSession } = enrolment;
    const lane = new Lane(plan, child, enrolment, caller, this);
    try {
      if (plan.origin.kind !== "later turn") child.describe(record);
      // What it starts from must not be lost if it never gets its slot.
      if (plan.origin.kind === "copy") openSession(this.master.cwd);
    } catch (error) {
      lane.note(`Its record could not be saved: ${messageOf(error)}`);
    }
    this.registry.offer(child, undefined);
    child.turn = lane;
    child.stopped = lane
      .run(child.stopped, prepared?.copy ?? (record.copy ? this.copyAt(record.copy) : undefined))
      .then(
        // p-queue counts the slot as free a moment later.
        () => void setImmediate(() => attempt(() => this.#fillRoom())),
        (error: unknown) => this.master.tell(`pi-dede failed while ending a lane: ${messageOf(error)}`, "error"),
      );
    return { child, lane };
  }

  copyAt(folder: string): Promise<PrivateCopy> {
    return copyAt(this.master, folder);
  }

  /** Ends the master's turn, and gives what its children cost. */
  settle(): { children: number; spending: Spending } {
    this.earlyStart.forgetAll();
    return this.ledger.takeRecent();
  }

  /** Stops every lane. Panes go on. */
  async stopLanes(): Promise<void> {
    const children = this.registry.all();
    for (const { turn } of children) turn?.stop(this.master.ended.reason);
    await Promise.all([this.spares.close(), ...children.map(({ stopped }) => stopped)]);
  }

  #fillRoom(): void {
    this.earlyStart.retry();
    this.spares.replenish();
  }
}
