import { setMaxListeners } from "node:events";
import { STRUCTURED_TEXT_BYTES } from "../contract/limits.ts";
import { unwrapJson } from "../contract/repair.ts";
import { isLive } from "../contract/result.ts";
import type { AgentState, WorkflowState } from "../contract/workflow-state.ts";
import { headBytes, messageOf, oneLine } from "../text/plain.ts";
import { NAME_BYTES } from "./agent.ts";
import { Agents, type RunAgent } from "./agents.ts";
import type { ChangesRequest } from "./changes.ts";
import { ChangesOptions, readOptions } from "./options.ts";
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
  changes(request: ChangesRequest): Promise<unknown>;
}

const LOG_LINES = 50;

function headOf(text: string): string {
  const head = headBytes(text, STRUCTURED_TEXT_BYTES);
  return head === text ? text : `${head}…`;
}

async function loadProgram(job: WorkflowJob, name: string): Promise<Program> {
  const source = await job.load(name);
  try {
    return parseScript(source);
  } catch (error) {
    throw new Error(`${name}, ${parseFault(error)}`);
  }
}

/** A commit such as 12e3456, or the tag 1.10, reads as a number and would come out as another. */
function readArgs(given: unknown): unknown {
  const args = given === "" ? undefined : unwrapJson(given);
  return typeof args === "number" && String(args) !== String(given).trim() ? given : args;
}

/** A question for the person, or else what holds the queue up while no agent is at work. */
function heldUpBy(agents: AgentState[]): string | undefined {
  const isAtWork = agents.some(({ status }) => status === "running");
  const agent = agents.find(({ needsInput }) => needsInput) ?? agents.find(({ doing }) => !isAtWork && doing);
  return agent && `${agent.label}: ${agent.doing}`;
}

/** Whatever a script makes of nothing but nulls, it is no success. */
function noAnswer(agents: AgentState[]): string | undefined {
  const ended = agents.filter((agent) => !isLive(agent));
  if (ended.length === 0 || ended.some(({ status }) => status === "succeeded")) return undefined;
  return `No agent gave an answer. ${ended[0]?.errorMessage ?? ""}`.trim();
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
  let waiting: string | undefined;

  const snapshot = (): WorkflowState => {
    const states = agents.states();
    return {
      ...heading,
      status: "running",
      waiting: waiting ?? heldUpBy(states),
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
  const onWait = (what?: string): void => {
    waiting = what && oneLine(what);
    publish();
  };
  const changes = (options: unknown): Promise<unknown> => {
    const { base, of, files = [] } = readOptions(ChangesOptions, options);
    if (base && of) throw new Error("give base or of, not both.");
    const lanes = of === undefined ? undefined : agents.lanesOf("of", [of].flat());
    return job.changes({ base, lanes, files: [files].flat(), signal: agentSignal, onWait }).finally(onWait);
  };
  const host: ScriptHost = {
    spent: agents.spent,
    async answer(question) {
      if (question.type === "agent") return agents.call(question.prompt, question.options, enterPhase);
      return {
        value: await (question.type === "changes" ? changes(question.options) : loadProgram(job, question.name)),
      };
    },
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
    const args = readArgs(job.args);
    ending = await runScript({ program, args, budget: job.budget ?? null, limits: SCRIPT_LIMITS }, host, signal);
  } catch (error) {
    ending = {
      type: "failed",
      error: { message: messageOf(error), ...(error instanceof ParseError && { line: error.line }) },
    };
  }
  const stopped = signal.aborted;
  const fault = noAnswer(agents.states());
  scriptEnded.abort();
  await agents.settled();

  const { value = "", report } = ending.type === "returned" ? ending : {};
  const state = { ...snapshot(), waiting: undefined, whole: { value, report, answers: agents.answers() } };
  if (ending.type === "failed")
    return stopped ? { ...state, status: "cancelled" } : { ...state, status: "failed", error: ending.error };
  const returned = { ...state, value: headOf(value), report: report && headOf(report) };
  return fault ? { ...returned, status: "failed", error: { message: fault } } : { ...returned, status: "succeeded" };
}
