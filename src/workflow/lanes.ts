import type { Call } from "../contract/call.ts";
import { Refusal } from "../contract/refusal.ts";
import { repairCall } from "../contract/repair.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { dispatch } from "../dispatch/dispatch.ts";
import type { Dispatched } from "../dispatch/recipient.ts";
import type { Services } from "../dispatch/services.ts";
import { type AgentRequest, NotStarted, type RunAgent } from "./agents.ts";
import { SCRIPT_LIMITS } from "./protocol.ts";

const SHOWN_EVENTS = ["told", "doing", "asking", "tool_start", "usage"];

/** A script's options are as untidy as a model's, so they are mended in the same way. */
function callOf({ prompt, label, runtime, wantsJson, ...options }: AgentRequest): Call {
  const bytes = Buffer.byteLength(prompt);
  const limit = SCRIPT_LIMITS.promptBytes;
  if (bytes > limit) throw new Error(`the prompt is ${bytes} bytes; the limit is ${limit}.`);
  const lane = {
    id: label,
    ...(!options.continueFrom && !options.startFrom && { contextMode: "isolated" }),
    ...options,
    goal: label || "agent",
  };
  const { agents, faults, ...call } = repairCall({ runtime, agents: [lane] });
  if (faults) throw new Error(faults.map((fault) => fault.replace("agents[0].", "")).join(" "));
  return { ...call, agents: agents.map((agent) => ({ ...agent, goal: prompt, ...(wantsJson && { wantsJson }) })) };
}

/** Runs one script's agents as lanes. */
export class ScriptLanes {
  readonly handle: string;
  readonly runAgent: RunAgent;
  readonly #delegation: Delegation;
  readonly #lanes: Dispatched[] = [];

  constructor(services: Services, delegation: Delegation, handle: string, isDetached: boolean) {
    // A run can outlast the master's turn, and its forks repeat the request that started it.
    const { request: origin } = services.master;
    this.handle = handle;
    this.#delegation = delegation;
    this.runAgent = async (request, { signal, cost, onProgress, veto }) => {
      // The tries for a schema are one lane to the person who set the limit.
      const overCap = (): string | undefined => {
        const cap = cost > 0 ? delegation.ledger.capAt(cost) : undefined;
        return cap && cap.share >= 1 ? `It was not asked again, because it has reached ${cap.name}.` : undefined;
      };
      let lane: Dispatched | undefined;
      const onEvent = ({ type }: { type: string }): void => {
        if (lane && SHOWN_EVENTS.includes(type)) onProgress(lane.view());
      };
      try {
        [lane] = await dispatch(services, callOf(request), {
          kind: "script",
          by: "master",
          owner: handle,
          isDetached,
          origin,
          signal,
          veto: () => veto() ?? overCap(),
          onEvent,
        });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        // The advice about tool calls would mislead a script's author.
        throw delegation.ledger.exhausted() ? new NotStarted(error.causes) : new Error(error.causes);
      }
      if (!lane) throw new Error("the agent could not be planned.");
      this.#lanes.push(lane);
      onProgress(lane.view());
      return lane.done;
    };
  }

  /** Until the run's result has been passed on, its agents' answers are owed, so that a crash loses none. */
  release(isStored: boolean): void {
    this.#delegation.spares.forget(this.handle);
    for (const lane of this.#lanes.splice(0)) lane.release(isStored);
  }
}
