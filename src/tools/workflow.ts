import { existsSync } from "node:fs";
import type { AgentToolResult, AgentToolUpdateCallback } from "@earendil-works/pi-agent-core";
import type { Background } from "../background/background.ts";
import { newId } from "../contract/ids.ts";
import { isShell } from "../contract/profiles.ts";
import { RESULT_MESSAGE } from "../contract/result.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import { saveAnswer } from "../storage/answer-file.ts";
import { ScriptLanes } from "../workflow/lanes.ts";
import type { WorkflowJob } from "../workflow/run.ts";
import { catalogue, findWorkflow, saveWorkflow } from "../workflow/saved.ts";
import { WorkflowRun } from "../workflow/workflow-run.ts";
import type { WorkflowRequest } from "./parameters.ts";
import { Progress } from "./progress.ts";

interface Invocation {
  signal: AbortSignal | undefined;
  onUpdate: AgentToolUpdateCallback<object> | undefined;
}

async function sourceOf({ master }: Services, { script, name }: WorkflowRequest): Promise<string> {
  if (script === undefined && name === undefined) throw new Error("Give script, or the name of a saved workflow.");
  if (script === undefined) return findWorkflow(String(name), master);
  if (![...master.tools].some(isShell))
    throw new Error(
      "A script is not sandboxed, so a master without a shell may run saved workflows but not write new ones.",
    );
  return script;
}

async function start(
  services: Services,
  source: string,
  { args, budget }: WorkflowRequest,
  isBackground: boolean,
  signal?: AbortSignal,
): Promise<WorkflowRun> {
  const { master, runs } = services;
  const delegation = await services.delegation();
  const lanes = new ScriptLanes(services, delegation, `flow_${newId()}`, isBackground);
  const job: WorkflowJob = {
    source,
    args,
    ...(budget && { budget }),
    load: (name) => findWorkflow(name, master),
    changes: async (asked) => (await lazily(() => import("../workflow/changes.ts"))).readChanges(delegation, asked),
  };
  const signals = [master.ended, ...(signal ? [signal] : [])];
  const run = new WorkflowRun(lanes.handle, job, lanes.runAgent, signals, master.agentDir);
  runs.set(run.handle, run);
  void run.done.then(() => {
    // The run's own result is passed on first, in this same tick.
    queueMicrotask(() => lanes.release(isBackground));
    // A background run stays, so that its result can be read again.
    if (!isBackground) runs.delete(run.handle);
  });
  return run;
}

function deliverLater(run: WorkflowRun, { deliveries, widget }: Background, wake: boolean): void {
  const text = `Workflow ${run.handle} was interrupted: its master's Pi ended first.`;
  deliveries.post({ id: run.handle, wake: false, ifInterrupted: true, source: { text, details: {} } });
  const row = run.row.bind(run);
  widget.extraRows.add(row);
  widget.update();
  void run.done.then((source) => {
    widget.extraRows.delete(row);
    widget.update();
    deliveries.post({ id: run.handle, wake: wake && !run.wasStopped, source });
  });
}

export async function workflow(
  services: Services,
  request: WorkflowRequest,
  { signal, onUpdate }: Invocation,
): Promise<AgentToolResult<object>> {
  const { master } = services;
  const source = await sourceOf(services, request);
  const saved = request.saveAs ? [`Saved as ${await saveWorkflow(request.saveAs, source, master)}.`] : [];
  // Where results cannot be kept or delivered, the call waits.
  const background =
    request.background && master.ctx.hasUI ? await services.openBackground().catch(() => undefined) : undefined;
  const run = await start(services, source, request, Boolean(background), background ? undefined : signal);
  const content = (text: string): AgentToolResult<object>["content"] => [
    { type: "text", text: [...saved, text].join("\n") },
  ];
  if (background) {
    deliverLater(run, background, true);
    return {
      content: content(`Workflow ${run.handle} is running. Its result will arrive by itself: do not poll.`),
      details: { handle: run.handle },
    };
  }
  const progress = new Progress();
  run.onChange = progress.change;
  const { text, details } = await progress.during(run.done, () =>
    onUpdate?.({ content: content(run.describe()), details: { workflow: run.state } }),
  );
  return { content: content(text), details, isError: details.workflow.status !== "succeeded" };
}

/** Pi writes a session only after its first prompt, and until then quitting would lose the result. */
function keepIfUnsaved(master: Master, text: string): void {
  try {
    if (!existsSync(master.session.sessionFile ?? ""))
      master.tell(`Pi has not saved this session yet, so the result is also in ${saveAnswer(master.agentDir, text)}`);
  } catch {
    // It is still on the screen.
  }
}

/** `/dede run`. The result goes into the session for the person and the model, and no model is asked anything. */
export async function runByHand(services: Services, name: string, args: string): Promise<string> {
  const { master } = services;
  if (name === "") return catalogue(master);
  const source = await findWorkflow(name, master);
  const background = master.ctx.hasUI ? await services.openBackground().catch(() => undefined) : undefined;
  const run = await start(services, source, { args }, Boolean(background));
  void run.done.then(({ text }) => keepIfUnsaved(master, text));
  if (background) {
    deliverLater(run, background, false);
    return `Running ${name}. To stop it: /dede stop ${run.handle}`;
  }
  const { text, details } = await run.done;
  if (!master.ended.aborted)
    master.pi.sendMessage(
      { customType: RESULT_MESSAGE, content: text, details, display: true },
      { triggerTurn: false },
    );
  return text;
}
