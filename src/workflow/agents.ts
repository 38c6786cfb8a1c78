import { type Static, Type } from "typebox";
import { isLive, type LaneResult } from "../contract/result.ts";
import { addSpending, type Spending, sumUsage } from "../contract/usage.ts";
import type { AgentState } from "../contract/workflow-state.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { readStructured, SchemaError, schemaFaults, schemaInstruction } from "./structured.ts";

export interface AgentRequest {
  prompt: string;
  label: string;
  profile?: string;
  model?: string;
  thinking?: string;
  runtime?: string;
  contextMode?: string;
  timeoutSeconds?: number;
  /** A `dede_` handle. */
  continueFrom?: string;
}

export interface AgentHooks {
  signal: AbortSignal;
  onProgress(lane: LaneResult): void;
  /** Asked when the lane gets its slot. A string is the reason not to start, and the lane resolves as cancelled. */
  veto(): string | undefined;
}

/** Plans, queues and runs one lane. Rejects when the request is invalid; the lane's `finalText` is the whole answer. */
export type RunAgent = (request: AgentRequest, hooks: AgentHooks) => Promise<LaneResult>;

const SCHEMA_TRIES = 3;
/** An object with none of these, such as `{ title: "string" }`, would let every answer pass. */
const SCHEMA_KEYWORDS = ["type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"];
export const NAME_BYTES = 80;

const text = Type.Optional(Type.String());
const Options = Type.Object({
  label: text,
  phase: text,
  profile: text,
  model: text,
  thinking: text,
  runtime: text,
  contextMode: text,
  continueFrom: text,
  timeoutSeconds: Type.Optional(Type.Number()),
  schema: Type.Optional(Type.Object({})),
});

interface Agent {
  label: string;
  phase: string;
  /** One lane for each try. */
  tries: LaneResult[];
  /** Set once the script has its answer. Until then a finished try may be followed by another. */
  outcome?: Pick<AgentState, "status" | "errorMessage">;
}

function readOptions(raw: unknown): Static<typeof Options> {
  if (typeof raw !== "object" || raw === null || Array.isArray(raw)) throw new Error("options must be an object.");
  const known = Object.keys(Options.properties);
  const unknown = Object.keys(raw).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new Error(`${oneLine(unknown, 40)} is not an option. Options: ${known.join(", ")}.`);
  const options = Object.fromEntries(Object.entries(raw).filter(([, value]) => value !== null && value !== ""));
  const faults = schemaFaults(Options, options);
  if (faults) throw new Error(`${faults}.`);
  return options;
}

const answerOf = ({ tries }: Agent): string => tries.findLast((lane) => lane.finalText !== "")?.finalText ?? "";

function stateOf(agent: Agent): AgentState {
  const { label, phase, tries, outcome } = agent;
  const lane = tries.at(-1);
  return {
    label: oneLine(label, NAME_BYTES),
    phase,
    status: outcome?.status ?? (!lane || lane.status === "queued" ? "queued" : "running"),
    doing: !outcome && lane?.doing ? oneLine(lane.doing) : undefined,
    model: lane?.model ?? "",
    sessionId: tries.findLast(({ sessionId }) => sessionId !== "")?.sessionId ?? "",
    usage: sumUsage(tries.map(({ usage }) => usage)),
    errorMessage: outcome?.errorMessage && oneLine(outcome.errorMessage, 300),
    answer: oneLine(answerOf(agent)),
  };
}

/** The agents of one run. */
export class Agents {
  readonly #agents: Agent[] = [];
  readonly #work: Promise<unknown>[] = [];
  readonly #run: { runAgent: RunAgent; budget: number | undefined; signal: AbortSignal; onChange(): void };

  constructor(runAgent: RunAgent, budget: number | undefined, signal: AbortSignal, onChange: () => void) {
    this.#run = { runAgent, budget, signal, onChange };
  }

  states = (): AgentState[] => this.#agents.map(stateOf);
  answers = (): string[] => this.#agents.map(answerOf);
  settled = (): Promise<unknown> => Promise.allSettled(this.#work);
  spent = (): number => sumUsage(this.#lanes().map(({ usage }) => usage)).output;
  spending = (): Spending =>
    this.#lanes()
      .flatMap(({ usageByModel }) => Object.entries(usageByModel))
      .reduce<Spending>((total, [model, usage]) => addSpending(total, model, usage), {});

  /** The script's `agent()`: text, a value that fits the schema, or null. Throws when the call is invalid. */
  call(prompt: unknown, rawOptions: unknown, enterPhase: (title: string | undefined) => string): Promise<unknown> {
    if (typeof prompt !== "string" || prompt.trim() === "") throw new Error("the prompt must be text, and not empty.");
    const { schema, phase, label = `agent-${this.#agents.length + 1}`, ...settings } = readOptions(rawOptions ?? {});
    if (schema && !SCHEMA_KEYWORDS.some((keyword) => keyword in schema))
      throw new Error('schema must be a JSON Schema, such as { type: "object", properties: { ... } }.');
    if (settings.continueFrom) settings.continueFrom = this.#handleOf(settings.continueFrom);
    const agent: Agent = { label, phase: enterPhase(phase), tries: [] };
    this.#agents.push(agent);
    const task = schema ? `${prompt}\n\n${schemaInstruction(schema)}` : prompt;
    const work = this.#converse(agent, { ...settings, label: oneLine(label, NAME_BYTES), prompt: task }, schema)
      .catch((error) => {
        agent.outcome = { status: this.#run.signal.aborted ? "cancelled" : "failed", errorMessage: messageOf(error) };
        // A retry's request is ours, so its refusal is no fault of the script.
        if (agent.tries.length === 0 || error instanceof SchemaError) throw error;
        return null;
      })
      .finally(this.#run.onChange);
    this.#work.push(work);
    this.#run.onChange();
    return work;
  }

  #lanes(): LaneResult[] {
    return this.#agents.flatMap(({ tries }) => tries);
  }

  #veto(): string | undefined {
    const { budget = Infinity, signal } = this.#run;
    if (signal.aborted) return "The workflow ended.";
    if (this.spent() >= budget) return `Not started: the budget of ${budget} output tokens is spent.`;
  }

  #handleOf(name: string): string {
    const named = this.#agents.filter(({ label }) => label === name);
    if (named.length === 0 && name.startsWith("dede_")) return name;
    const shown = `continueFrom "${oneLine(name, NAME_BYTES)}"`;
    if (named.length === 0) throw new Error(`${shown} is neither the label of an earlier agent nor a handle.`);
    if (named.some(({ outcome }) => !outcome)) throw new Error(`${shown} has not finished: await it first.`);
    const handle = named.flatMap(({ tries }) => tries).findLast((lane) => lane.continuationHandle)?.continuationHandle;
    if (!handle) throw new Error(`${shown} did not succeed, so it cannot be continued.`);
    return handle;
  }

  async #converse(agent: Agent, request: AgentRequest, schema: object | undefined): Promise<unknown> {
    const { runAgent, signal, onChange } = this.#run;
    const end = (status: AgentState["status"], errorMessage?: string, value: unknown = null): unknown => {
      agent.outcome = { status, errorMessage };
      return value;
    };
    const veto = (): string | undefined => this.#veto();
    const reason = veto();
    if (reason) return end("cancelled", reason);

    const attempt = agent.tries.length;
    const onProgress = (progress: LaneResult): void => {
      if (isLive(agent.tries[attempt] ?? { status: "queued" })) agent.tries[attempt] = progress;
      onChange();
    };
    const lane = await runAgent(request, { signal, onProgress, veto });
    agent.tries[attempt] = lane;
    if (lane.status !== "succeeded") return end(lane.status, lane.errorMessage);

    const reading = schema ? readStructured(lane.finalText, schema) : { value: lane.finalText };
    if ("value" in reading) return end("succeeded", undefined, reading.value);
    const fault = `The answer does not fit the schema: ${reading.fault}.`;
    if (agent.tries.length === SCHEMA_TRIES || !lane.continuationHandle) return end("failed", fault);
    // A child's identity is fixed by its first turn.
    const { profile, model, thinking, contextMode, ...kept } = request;
    const prompt = `${fault} Send it again, as only the JSON value.`;
    return this.#converse(agent, { ...kept, prompt, continueFrom: lane.continuationHandle }, schema);
  }
}
