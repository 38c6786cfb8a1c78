import type { Static } from "typebox";
import { isLive, type LaneResult } from "../contract/result.ts";
import { addSpending, type Spending, sumUsage } from "../contract/usage.ts";
import type { AgentState } from "../contract/workflow-state.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { type Agent, answerOf, type Facts, factsOf, NAME_BYTES, stateOf } from "./agent.ts";
import { AgentOptions, readOptions } from "./options.ts";
import { readStructured, SchemaError, schemaInstruction } from "./structured.ts";

/** By now `continueFrom` and `startFrom` are handles. */
export interface AgentRequest extends Omit<Static<typeof AgentOptions>, "phase" | "schema"> {
  prompt: string;
  label: string;
  wantsJson?: true;
}

export interface AgentHooks {
  signal: AbortSignal;
  /** What the agent's earlier tries have cost. */
  cost: number;
  onProgress(lane: LaneResult): void;
  /** Asked when the lane gets its slot. A string is the reason not to start, and the lane resolves as cancelled. */
  veto(): string | undefined;
}

/** Plans, queues and runs one lane. Rejects when the request is invalid; the lane's `finalText` is the whole answer. */
export type RunAgent = (request: AgentRequest, hooks: AgentHooks) => Promise<LaneResult>;

/** A limit, and no fault of the script, keeps an agent from starting. It gives null, and the script goes on. */
export class NotStarted extends Error {}

const SCHEMA_TRIES = 3;
/** An object with none of these, such as `{ title: "string" }`, would let every answer pass. */
const SCHEMA_KEYWORDS = ["type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"];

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

  /** The script's `agent()`. Its value is text, what fits the schema, or null. Throws when the call is invalid. */
  async call(
    prompt: unknown,
    options: unknown,
    enterPhase: (title: string | undefined) => string,
  ): Promise<{ value: unknown; facts: Facts }> {
    if (typeof prompt !== "string" || prompt.trim() === "") throw new Error("the prompt must be text, and not empty.");
    const {
      schema,
      phase,
      label = `agent-${this.#agents.length + 1}`,
      ...settings
    } = readOptions(AgentOptions, options);
    if (schema && !SCHEMA_KEYWORDS.some((keyword) => keyword in schema))
      throw new Error('schema must be a JSON Schema, such as { type: "object", properties: { ... } }.');
    const task = schema ? `${prompt}\n\n${schemaInstruction(schema)}` : prompt;
    const request: AgentRequest = { ...settings, label: oneLine(label, NAME_BYTES), prompt: task };
    if (schema) request.wantsJson = true;
    if (request.continueFrom) request.continueFrom = this.#handleOf("continueFrom", request.continueFrom);
    if (request.startFrom) request.startFrom = this.#handleOf("startFrom", request.startFrom);
    const agent: Agent = { label, phase: enterPhase(phase), tries: [] };
    this.#agents.push(agent);
    const work = this.#converse(agent, request, schema)
      .catch((error) => {
        const isWithheld = error instanceof NotStarted;
        const status = isWithheld || this.#run.signal.aborted ? "cancelled" : "failed";
        agent.outcome = { status, errorMessage: messageOf(error) };
        // A retry's request is ours, so its refusal is no fault of the script.
        if ((agent.tries.length === 0 && !isWithheld) || error instanceof SchemaError) throw error;
        return null;
      })
      .finally(this.#run.onChange);
    this.#work.push(work);
    this.#run.onChange();
    return { value: await work, facts: factsOf(agent) };
  }

  /** The turns of the agents with these labels, oldest first. `option` is what named them. */
  lanesOf(option: string, labels: string[]): LaneResult[] {
    for (const label of labels) {
      const named = this.#agents.filter((agent) => agent.label === label);
      const shown = `${option} "${oneLine(label, NAME_BYTES)}"`;
      if (named.length === 0) throw new Error(`${shown} is not the label of an earlier agent.`);
      if (named.some(({ outcome }) => !outcome)) throw new Error(`${shown} has not finished: await it first.`);
    }
    return this.#agents.flatMap(({ label, tries }) => (labels.includes(label) ? tries : []));
  }

  #lanes(): LaneResult[] {
    return this.#agents.flatMap(({ tries }) => tries);
  }

  #veto(): string | undefined {
    const { budget = Infinity, signal } = this.#run;
    if (signal.aborted) return "The workflow ended.";
    if (this.spent() >= budget) return `Not started: the budget of ${budget} output tokens is spent.`;
  }

  /** Empty for `startFrom` when a limit kept that agent from starting. */
  #handleOf(option: "continueFrom" | "startFrom", name: string): string {
    const shown = `${option} "${oneLine(name, NAME_BYTES)}"`;
    if (!this.#agents.some(({ label }) => label === name)) {
      if (name.startsWith("dede_")) return name;
      throw new Error(`${shown} is neither the label of an earlier agent nor a handle.`);
    }
    const lanes = this.lanesOf(option, [name]);
    if (option === "startFrom") return lanes.at(-1)?.handle ?? "";
    const handle = lanes.findLast((lane) => lane.continuationHandle)?.continuationHandle;
    if (!handle) throw new Error(`${shown} did not succeed, so it cannot be continued. Use startFrom.`);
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
    if (reason) throw new NotStarted(reason);
    if (request.startFrom === "") throw new NotStarted("Not started: the agent in startFrom never began.");

    const attempt = agent.tries.length;
    const onProgress = (progress: LaneResult): void => {
      if (isLive(agent.tries[attempt] ?? { status: "queued" })) agent.tries[attempt] = progress;
      onChange();
    };
    const lane = await runAgent(request, { signal, cost: factsOf(agent).cost, onProgress, veto });
    agent.tries[attempt] = lane;
    if (lane.status !== "succeeded") return end(lane.status, lane.errorMessage);

    const reading = schema ? readStructured(lane.finalText, schema) : { value: lane.finalText };
    if ("value" in reading) return end("succeeded", undefined, reading.value);
    const fault = `The answer does not fit the schema: ${reading.fault}.`;
    if (agent.tries.length === SCHEMA_TRIES || !lane.continuationHandle) return end("failed", fault);
    // A child's identity is fixed by its first turn.
    const { profile, model, thinking, contextMode, startFrom, worktree, ...kept } = request;
    const prompt = `${fault} Send it again, as only one complete JSON value.`;
    return this.#converse(agent, { ...kept, prompt, continueFrom: lane.continuationHandle }, schema);
  }
}
