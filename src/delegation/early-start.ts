import type { ToolCall } from "@earendil-works/pi-ai";
import type { Config } from "../config/load.ts";
import { MAX_LANES } from "../contract/limits.ts";
import { repairCall } from "../contract/repair.ts";
import type { Launch, Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import type { Delegation } from "./delegation.ts";

interface Guessing {
  /** The call as last seen. A provider may fall silent in the middle of it, so it is kept for when we are ready. */
  partial: ToolCall;
  isComplete: boolean;
  config?: Config | undefined;
  /** What the last guess was made from. */
  settings: string;
  guesses: number;
}

/** Bounds the restarts when a field that decides the launch comes after the goal, a few letters at a time. */
const GUESSES = 8;
const PROSE = ["id", "goal", "duty", "systemPrompt"];

/** The lanes whose goal has begun, which by the schema's order means that their settings are complete. */
function lanesSoFar({ arguments: { agents } }: ToolCall): object[] {
  const lanes: unknown[] = Array.isArray(agents) ? agents.slice(0, MAX_LANES) : [];
  return lanes.filter((lane): lane is object => typeof lane === "object" && lane !== null && "goal" in lane);
}

/** Nothing while a value is half written or wrong: the last guess then stands. */
function launchesFor(runtime: unknown, agents: object[], planning: Planning): Launch[] | undefined {
  const call = repairCall({ runtime, objective: "-", agents: agents.map((lane) => ({ ...lane, goal: "-" })) });
  let isValid = !call.faults;
  const fault = (): undefined => {
    isValid = false;
  };
  const plans = call.agents.map((lane) => planLane(lane, call, planning, fault));
  if (isValid)
    return plans.flatMap((plan) => (plan && "launch" in plan && plan.launch.runtime !== "pane" ? plan.launch : []));
}

/** Starts children while the model is still writing their call. */
export class EarlyStart {
  readonly #delegation: Delegation;
  readonly #calls = new Map<string, Guessing>();

  constructor(delegation: Delegation) {
    this.#delegation = delegation;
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
    this.#delegation.children.forget(callId);
  }

  forgetAll(): void {
    for (const callId of this.#calls.keys()) this.forget(callId);
  }

  async #begin(guessing: Guessing): Promise<void> {
    this.#calls.set(guessing.partial.id, guessing);
    guessing.config = await this.#delegation.readConfig().catch(() => undefined);
    this.retry();
  }

  #guess(guessing: Guessing): void {
    const { partial, isComplete, config } = guessing;
    if (!config || guessing.guesses >= GUESSES) return;
    try {
      const lanes = lanesSoFar(partial);
      const last = lanes.at(-1) ?? {};
      // A call has a first lane, and one with a second often has a third of the same kind.
      if (!isComplete && lanes.length % 2 === 0 && !("continueFrom" in last)) lanes.push(last);
      const { runtime } = partial.arguments;
      const settings = JSON.stringify([runtime, lanes], (key, value) => (PROSE.includes(key) ? undefined : value));
      if (settings === guessing.settings) return;
      const launches = launchesFor(runtime, lanes, this.#delegation.planning(config));
      if (launches && !this.#delegation.children.prepare(partial.id, launches)) return;
      guessing.settings = settings;
      if (launches) guessing.guesses++;
    } catch {
      guessing.guesses = GUESSES;
    }
  }
}
