import type { ChildRow } from "../contract/child-row.ts";
import { isLive } from "../contract/result.ts";
import { sumUsage } from "../contract/usage.ts";
import { saveAnswer } from "../storage/answer-file.ts";
import { counted, oneLine } from "../text/plain.ts";
import { type RunAgent, runWorkflow, type WorkflowJob, type WorkflowState } from "./run.ts";
import { summariseWorkflow } from "./summary.ts";

export interface WorkflowOutcome {
  text: string;
  details: { workflow: WorkflowState };
}

const NOT_STARTED: WorkflowState = {
  name: "workflow",
  description: "",
  status: "running",
  durationMs: 0,
  phases: [],
  log: [],
  agents: [],
  failed: 0,
  usageByModel: {},
};

/** One run of a script, as something that can be listed and stopped. */
export class WorkflowRun {
  readonly handle: string;
  /** Never rejects. */
  readonly done: Promise<WorkflowOutcome>;
  onChange: () => void = () => {};
  readonly #stop = new AbortController();
  /** Worked out only when it is looked at, since each of many agents' events changes it. */
  #read = (): WorkflowState => NOT_STARTED;
  #summary: string | undefined;

  constructor(handle: string, job: WorkflowJob, runAgent: RunAgent, signals: AbortSignal[], agentDir: string) {
    this.handle = handle;
    const running = runWorkflow(job, runAgent, AbortSignal.any([...signals, this.#stop.signal]), (read) => {
      // A call that the script never awaited may still report after the end.
      if (this.#summary !== undefined) return;
      this.#read = read;
      this.onChange();
    });
    this.done = running.then((final) => {
      const { whole: _, ...workflow } = final;
      this.#read = () => workflow;
      this.#summary = summariseWorkflow(final, (text) => {
        const path = saveAnswer(agentDir, text);
        workflow.savedIn ??= path;
        return path;
      });
      return { text: this.#summary, details: { workflow } };
    });
  }

  get state(): WorkflowState {
    return this.#read();
  }

  get wasStopped(): boolean {
    return this.#stop.signal.aborted;
  }

  async stop(): Promise<void> {
    this.#stop.abort("The workflow was stopped.");
    await this.done;
  }

  row(): ChildRow {
    const { name, status, waiting, phases, agents, durationMs, usageByModel } = this.state;
    const counts = `${agents.filter((agent) => !isLive(agent)).length} of ${counted(agents.length, "agent")} done`;
    return {
      id: oneLine(name, 40),
      handle: this.handle,
      runtime: "workflow",
      durationMs,
      state: agents.some(({ needsInput }) => needsInput) ? "needs input" : status,
      isDoubtful: status === "succeeded" && agents.some(({ isDoubtful }) => isDoubtful),
      ...(status === "running" && { doing: waiting ?? [phases.at(-1), counts].filter(Boolean).join(": ") }),
      cost: sumUsage(Object.values(usageByModel)).cost.total,
    };
  }

  describe(): string {
    const live = this.state.agents.filter(isLive).slice(0, 10);
    const agents = live.map(({ label, status, doing }) => `- ${oneLine(`${label}: ${doing ?? status}`)}`);
    return this.#summary ?? [`${this.row().id} is running. ${this.row().doing}`, ...agents].join("\n");
  }
}
