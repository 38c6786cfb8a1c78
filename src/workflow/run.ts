import { setMaxListeners } from "node:events";
import { LANE_SUMMARY } from "../contract/limits.ts";
import { unwrapJson } from "../contract/repair.ts";
import type { WorkflowState } from "../contract/workflow-state.ts";
import { headBytes, messageOf, oneLine } from "../text/plain.ts";
import { Agents, NAME_BYTES, type RunAgent } from "./agents.ts";
import { ParseError, parseFault, parseScript } from "./parse.ts";
import { type Ending, type Program, SCRIPT_LIMITS } from "./protocol.ts";
import { runScript, type ScriptHost } from "./script.ts";

export type { WorkflowState } from "../contract/workflow-state.ts";
export type { AgentRequest, RunAgent } from "./agents.ts";

export interface WorkflowJob {
  source: string;
  args: unknown;
  /** In output tokens. */
  budget?: number;
  /** The source of a saved workflow. */
  load(name: string): Promise<string>;
}

const LOG_LINES = 50;

async function loadProgram(job: WorkflowJob, name: string): Promise<Program> {
  const source = await job.load(name);
  try {
    return parseScript(source);
  } catch (error) {
    throw new Error(`${name}, ${parseFault(error)}`);
  }
}

/** Never rejects. Resolves once every agent has ended and the script's process is gone. */
export async function runWorkflow(
  job: WorkflowJob,
  runAgent: RunAgent,
  signal: AbortSignal,
  onProgress: (read: () => WorkflowState) => void,
): Promise<WorkflowState> {
  const started = performance.now();
  const scriptEnded = new AbortController();
  const agentSignal = AbortSignal.any([signal, scriptEnded.signal]);
  setMaxListeners(0, agentSignal);
  const phases = new Set<string>();
  let heading = { name: "workflow", description: "" };
  let phase = "";
  let log: string[] = [];

  const snapshot = (): WorkflowState => {
    const states = agents.states();
    return {
      ...heading,
      status: "running",
      durationMs: Math.round(performance.now() - started),
      phases: [...phases],
      log,
      agents: states,
      failed: states.filter(({ status }) => status === "failed" || status === "timed_out").length,
      usageByModel: agents.spending(),
      budget: job.budget,
    };
  };
  const publish = (): void => onProgress(snapshot);
  const enterPhase = (title = phase): string => {
    const name = oneLine(title, NAME_BYTES);
    if (name !== "" && phases.size < SCRIPT_LIMITS.agents) phases.add(name);
    return name;
  };
  const agents = new Agents(runAgent, job.budget, agentSignal, publish);
  const host: ScriptHost = {
    spent: agents.spent,
    answer: async (question) =>
      question.type === "load"
        ? loadProgram(job, question.name)
        : agents.call(question.prompt, question.options, enterPhase),
    note({ type, text }) {
      if (type === "phase") phase = enterPhase(text);
      else log = [...log, oneLine(text, 300)].slice(-LOG_LINES);
      publish();
    },
  };

  let ending: Ending;
  try {
    const program = parseScript(job.source);
    heading = { name: program.name, description: program.description };
    publish();
    const args = job.args === "" ? undefined : unwrapJson(job.args);
    ending = await runScript({ program, args, budget: job.budget ?? null, limits: SCRIPT_LIMITS }, host, signal);
  } catch (error) {
    ending = {
      type: "failed",
      error: { message: messageOf(error), ...(error instanceof ParseError && { line: error.line }) },
    };
  }
  const stopped = signal.aborted;
  scriptEnded.abort();
  await agents.settled();

  const value = ending.type === "returned" ? ending.value : "";
  const state = { ...snapshot(), whole: { value, answers: agents.answers() } };
  if (ending.type === "returned") return { ...state, status: "succeeded", value: headBytes(value, LANE_SUMMARY.bytes) };
  return stopped ? { ...state, status: "cancelled" } : { ...state, status: "failed", error: ending.error };
}
