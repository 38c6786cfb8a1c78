import type { ToolCall } from "@earendil-works/pi-ai";
import type { Config } from "../config/load.ts";
import { writes } from "../contract/identity.ts";
import { repairCall } from "../contract/repair.ts";
import { lazily } from "../host/lazily.ts";
import type { LanePlan, Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import { attempt } from "../processes/timing.ts";
import { type Spares, takesFreshCopy } from "./spares.ts";

interface Guessing {
  /** The call as last seen. A provider may fall silent in the middle of it, so it is kept for when we are ready. */
  partial: ToolCall;
  isComplete: boolean;
  config?: Config | undefined;
  /** What the last guess was made from. */
  settings: string;
  guesses: number;
}

interface Planner {
  readConfig(): Promise<Config>;
  planning(config: Config): Planning;
}

/** Bounds the restarts when a field that decides the launch comes after the goal, a few letters at a time. */
const GUESSES = 8;
const PROSE = ["id", "goal", "duty", "systemPrompt", "objective", "sharedContext", "faults"];

/** Starts children while the model is still writing their call. */
export class EarlyStart {
  readonly #planner: Planner;
  readonly #spares: Spares;
  readonly #calls = new Map<string, Guessing>();

  constructor(planner: Planner, spares: Spares) {
    this.#planner = planner;
    this.#spares = spares;
  }

  /** Never throws: whatever is wrong will be reported when the call runs. */
  see(partial: ToolCall, isComplete: boolean): void {
    const guessing = this.#calls.get(partial.id);
    if (guessing) this.#guess(Object.assign(guessing, { partial, isComplete }));
    else void this.#begin({ partial, isComplete, settings: "", guesses: 0 });
  }

  /** Call when a child has gone, and there may be room for a guess that had none. */
  retry(): void {
    for (const guessing of this.#calls.values()) this.#guess(guessing);
  }

  /** The call is running, and its prepared children are now its own. */
  stopGuessing(callId: string): void {
    const guessing = this.#calls.get(callId);
    if (guessing) guessing.guesses = GUESSES;
  }

  forget(callId: string): void {
    this.#calls.delete(callId);
    this.#spares.forget(callId);
  }

  forgetAll(): void {
    for (const callId of this.#calls.keys()) this.forget(callId);
  }

  async #begin(guessing: Guessing): Promise<void> {
    this.#calls.set(guessing.partial.id, guessing);
    guessing.config = await this.#planner.readConfig().catch(() => undefined);
    this.retry();
  }

  #guess(guessing: Guessing): void {
    const { partial, isComplete, config } = guessing;
    if (!config || guessing.guesses >= GUESSES) return;
    try {
      const call = repairCall(partial.arguments);
      // By the schema's order, a lane's settings are complete once its goal has begun.
      const lanes = call.agents.filter(({ goal }) => goal !== "");
      const settings = JSON.stringify([call.runtime, lanes, isComplete], (key, value) =>
        PROSE.includes(key) ? undefined : value,
      );
      if (settings === guessing.settings) return;
      const isRuntimeKnown = call.runtime !== undefined || partial.arguments.runtime === undefined;
      const hasBegunLanes = lanes.length > 0 || partial.arguments.agents !== undefined;
      if (!isRuntimeKnown || !hasBegunLanes) return;
      // Until a lane has said more, the guess is one with every default.
      const expected = lanes.length > 0 ? lanes : [{ id: "", goal: "" }];
      const plans = this.#plansFor(expected, call, this.#planner.planning(config));
      const expectsThird = !isComplete && lanes.length === 2;
      if (!plans || !this.#prepare(partial.id, plans, expectsThird)) return;
      guessing.settings = settings;
      guessing.guesses++;
    } catch {
      guessing.guesses = GUESSES;
    }
  }

  /** Nothing while a value is half written or wrong: the last guess then stands. */
  #plansFor(
    lanes: Parameters<typeof planLane>[0][],
    call: Parameters<typeof planLane>[1],
    planning: Planning,
  ): LanePlan[] | undefined {
    const faults: string[] = [];
    const plans = lanes.map((lane) => planLane(lane, call, planning, (why) => void faults.push(why)));
    return faults.length > 0 ? undefined : plans.flatMap((plan) => (plan && "launch" in plan ? plan : []));
  }

  /** A call with a second lane often has a third of the same kind. */
  #prepare(callId: string, plans: LanePlan[], expectsThird: boolean): boolean {
    const launches = plans.map(({ launch }) => launch);
    if (launches.some(({ identity }) => writes(identity)))
      attempt(() => lazily(() => import("../work/shared-tree.ts")));
    this.#spares.prepareCopies(callId, plans.filter(takesFreshCopy).length);
    return this.#spares.prepare(callId, expectsThird ? [...launches, ...launches.slice(-1)] : launches);
  }
}
