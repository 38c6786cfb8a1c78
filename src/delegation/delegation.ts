import { join } from "node:path";
import { type Config, loadConfig } from "../config/load.ts";
import type { Spending } from "../contract/usage.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan, Planning } from "../plan/lane-plan.ts";
import { ForkPoint } from "../storage/sessions/fork-point.ts";
import { EarlyStart } from "./early-start.ts";
import { Lane, type LaneOptions } from "./lane.ts";
import { Ledger } from "./ledger.ts";
import { Lineages } from "./lineages.ts";
import { Scheduler } from "./scheduler.ts";
import { Spares } from "./spares.ts";

/** What one master session holds for its children. Tool calls, background lanes and workflows all come through here. */
export class Delegation {
  readonly master: Master;
  readonly lineages = new Lineages();
  readonly earlyStart = new EarlyStart(this);
  readonly scheduler: Scheduler;
  readonly children: Spares;
  readonly ledger: Ledger;
  readonly lockFolder: string;
  /** Those whose child has not gone yet. */
  readonly lanes = new Set<Lane>();
  #forkPoint: ForkPoint | undefined;
  #reading: Promise<Config> | undefined;
  #toldOfTrust = false;

  constructor(master: Master) {
    this.master = master;
    this.lockFolder = join(master.projectFolder, "writer");
    this.scheduler = new Scheduler(this.lockFolder);
    this.children = new Spares(master, this.scheduler, () => this.earlyStart.retry());
    this.ledger = new Ledger(master);
  }

  /** Callers that overlap share one reading, so that they go on, and join the queue, in the order they came. */
  readConfig(): Promise<Config> {
    this.#reading ??= this.#readConfig().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  async #readConfig(): Promise<Config> {
    const { agentDir, cwd, trusted, ended } = this.master;
    const config = await loadConfig({ agentDir, cwd, trusted });
    if (ended.aborted) throw new Error(ended.reason);
    this.scheduler.limit = config.maxConcurrent;
    const ignored = config.files.find(({ state }) => state === "untrusted");
    if (ignored && !this.#toldOfTrust)
      this.master.tell(
        `${ignored.path} is ignored until you trust this project: run /trust, or start Pi with --approve.`,
        "warning",
      );
    this.#toldOfTrust ||= Boolean(ignored);
    return config;
  }

  /** Plan and start in one tick, and nothing can take a handle in between. */
  planning(config: Config, request = this.master.request): Planning {
    const { master } = this;
    if (this.#forkPoint?.request !== request) this.#forkPoint = request && new ForkPoint(request);
    return { master, config, forkPoint: this.#forkPoint, find: (handle) => this.lineages.find(handle) };
  }

  start(plan: LanePlan, options: LaneOptions): Lane {
    const lane = new Lane(plan, this, options);
    this.lanes.add(lane);
    void lane.stopped.then(() => {
      this.lanes.delete(lane);
      // p-queue counts the slot as free a moment later.
      setImmediate(() => {
        this.earlyStart.retry();
        this.children.replenish();
      });
    });
    return lane;
  }

  /** Ends the master's turn, and gives what its children cost. */
  settle(): { children: number; spending: Spending } {
    // It holds a copy of the whole conversation.
    this.#forkPoint = undefined;
    this.earlyStart.forgetAll();
    return this.ledger.takeRecent();
  }

  async close(): Promise<void> {
    for (const lane of this.lanes) lane.stop(this.master.ended.reason);
    await Promise.all([this.children.close(), ...[...this.lanes].map(({ stopped }) => stopped)]);
  }
}
