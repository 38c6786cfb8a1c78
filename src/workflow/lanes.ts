import type { Call } from "../contract/call.ts";
import { TEXT_BYTES } from "../contract/limits.ts";
import { repairCall } from "../contract/repair.ts";
import type { LaneResult } from "../contract/result.ts";
import { dispatch } from "../dispatch/dispatch.ts";
import type { Services } from "../dispatch/services.ts";
import { messageOf } from "../text/plain.ts";
import type { AgentRequest, RunAgent } from "./run.ts";

/** A script's prompt is its goal and its context in one. */
const PROMPT_BYTES = TEXT_BYTES.goal + TEXT_BYTES.sharedContext;
const SHOWN_EVENTS = ["told", "doing", "tool_start", "usage"];

function callOf({ prompt, label, runtime, ...options }: AgentRequest): Call {
  const bytes = Buffer.byteLength(prompt);
  if (bytes > PROMPT_BYTES) throw new Error(`the prompt is ${bytes} bytes; the limit is ${PROMPT_BYTES}.`);
  const lane = { id: label, ...(!options.continueFrom && { contextMode: "isolated" }), ...options, goal: "-" };
  const call = repairCall({ objective: "-", runtime, agents: [lane] });
  return { ...call, objective: "", agents: call.agents.map((agent) => ({ ...agent, goal: prompt })) };
}

/** Runs a script's agents as lanes. */
export function agentRunner(services: Services, owner: string, isBackground: boolean): RunAgent {
  // A run can outlast the master's turn, and its forks repeat the request that started it.
  const { request: origin } = services.master;
  return async (request, { signal, onProgress, veto }) => {
    const call = callOf(request);
    let view: (() => LaneResult) | undefined;
    const onEvent = ({ type }: { type: string }): void => {
      if (view && SHOWN_EVENTS.includes(type)) onProgress(view());
    };
    const [lane] = await dispatch(services, call, {
      owner,
      by: "master",
      isScript: true,
      request: origin,
      isBackground,
      signal,
      veto,
      onEvent,
    }).catch((error: unknown) => {
      // The advice about tool calls would mislead a script's author.
      const faults = messageOf(error)
        .match(/^- .*/gm)
        ?.map((fault) => fault.replace(/^- (agents\[0\]\.|Lane ".*?": )?/, ""));
      throw new Error(faults?.join(" ") ?? messageOf(error));
    });
    if (!lane) throw new Error("the agent could not be planned.");
    view = lane.view;
    onProgress(view());
    return lane.done;
  };
}
