import type { ToolCall } from "@earendil-works/pi-ai";
import type { Config } from "../config/load.ts";
import { MAX_LANES } from "../contract/limits.ts";
import { repairCall } from "../contract/repair.ts";
import type { Launch, Planning } from "../plan/lane-plan.ts";
import { planLane } from "../plan/plan-call.ts";
import type { Delegation } from "./delegation.ts";

interface Guessing {
  config?: Config;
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
    const guessing = this.#calls.get(partial.id) ?? this.#begin(partial.id);
    if (!guessing.config || guessing.guesses >= GUESSES) return;
    try {
      const lanes = lanesSoFar(partial);
      const last = lanes.at(-1) ?? {};
      // A call has a first lane, and one with a second often has a third of the same kind.
      if (!isComplete && lanes.length % 2 === 0 && !("continueFrom" in last)) lanes.push(last);
      const { runtime } = partial.arguments;
      const settings = JSON.stringify([runtime, lanes], (key, value) => (PROSE.includes(key) ? undefined : value));
      if (settings === guessing.settings) return;
      const launches = launchesFor(runtime, lanes, this.#delegation.planning(guessing.config));
      // With no room yet, look again at the next few letters.
      if (launches && !this.#delegation.children.prepare(partial.id, launches)) return;
      guessing.settings = settings;
      if (launches) guessing.guesses++;
    } catch {
      guessing.guesses = GUESSES;
    }
  }

  forget(callId: string): void {
    this.#calls.delete(callId);
    this.#delegation.children.forget(callId);
  }

  forgetAll(): void {
    for (const callId of this.#calls.keys()) this.forget(callId);
  }

  #begin(callId: string): Guessing {
    const guessing: Guessing = { settings: "", guesses: 0 };
    this.#calls.set(callId, guessing);
    this.#delegation.readConfig().then(
      (config) => Object.assign(guessing, { config }),
      () => {},
    );
    return guessing;
  }
}
