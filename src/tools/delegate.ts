import type { AgentToolResult, AgentToolUpdateCallback } from "@earendil-works/pi-agent-core";
import type { Call } from "../contract/call.ts";
import { newId } from "../contract/ids.ts";
import { isLive, type RunDetails } from "../contract/result.ts";
import { dispatch } from "../dispatch/dispatch.ts";
import type { Services } from "../dispatch/services.ts";
import type { Master } from "../host/master.ts";
import { attempt } from "../processes/timing.ts";
import { presentRun, runDetails } from "../report/run-result.ts";
import { Progress } from "./progress.ts";

interface Invocation {
  callId: string;
  signal: AbortSignal | undefined;
  onUpdate: AgentToolUpdateCallback<RunDetails> | undefined;
}

/** Pi stores a tool's result only when all the calls of that reply have ended, which can be much later. */
async function resultsStored({ session }: Master): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  const unsubscribe = session.subscribe(({ type }) => type === "turn_end" && resolve());
  await promise;
  unsubscribe();
}

/** Throws only before a lane has started. After that, a failure is part of the result. */
export async function delegate(
  services: Services,
  call: Call,
  { callId, signal, onUpdate }: Invocation,
): Promise<AgentToolResult<RunDetails>> {
  const runId = newId();
  const startedAt = Date.now();
  const progress = new Progress();
  const lanes = await dispatch(services, call, {
    kind: "call",
    by: "master",
    owner: callId,
    isDetached: false,
    origin: services.master.request,
    signal,
    onEvent: progress.change,
  });
  const results = await progress.during(Promise.all(lanes.map(({ done }) => done)), () => {
    // An answer can be megabytes long, and Pi sends each update on to its clients.
    const views = lanes
      .map(({ view }) => view())
      .map((lane) => ({ ...lane, finalText: isLive(lane) ? "" : lane.finalText.slice(0, 500) }));
    const text = views.map(({ id, status }) => `${id}: ${status}`).join("\n");
    onUpdate?.({
      content: [{ type: "text", text }],
      details: runDetails(views, { runId, durationMs: Date.now() - startedAt }),
    });
  });

  const { text, details } = presentRun(results, services.master.agentDir, {
    runId,
    durationMs: Date.now() - startedAt,
  });
  const deliveryIds = lanes.flatMap((lane) => lane.receipts());
  attempt(async () => {
    await resultsStored(services.master);
    for (const lane of lanes) lane.release();
  });
  return {
    content: [{ type: "text", text }],
    details: { ...details, ...(deliveryIds.length > 0 && { deliveryIds }) },
    structuredContent: JSON.parse(JSON.stringify(details)),
    isError: details.status === "failed" || details.status === "cancelled",
  };
}
