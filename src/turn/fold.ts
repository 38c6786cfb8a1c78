import { isShell } from "../contract/profiles.ts";
import type { LaneStatus, TurnReport } from "../contract/result.ts";
import { addSpending, type Spending } from "../contract/usage.ts";
import { oneLine } from "../text/plain.ts";
import type { ChildEvent } from "./child.ts";
import { DEADLINE_WARNING } from "./deadline.ts";
import { describeToolCall, providerSentence } from "./wording.ts";

type EventOf<Type> = Extract<ChildEvent, { type: Type }>;

export const ACTIVITY_KEPT = 30;
const DIALOGS_KEPT = 5;

export function emptyReport(model: string, status: LaneStatus): TurnReport {
  const facts = { toolCalls: 0, filesTouched: [], declinedDialogs: [], activity: [] };
  return { status, finalText: "", model, usageByModel: {}, durationMs: 0, ...facts };
}

/** Folds a child's events into the facts of its turn. */
export class Fold {
  readonly #facts: TurnReport;
  readonly #startedAt = Date.now();
  readonly #running = new Map<string, EventOf<"tool_start">>();
  readonly #files = new Set<string>();
  /** A steered child can finish more than once in a turn. */
  readonly #answers: string[] = [];
  #partial = "";
  #streaming = "";
  #reply: EventOf<"reply"> | undefined;
  /** The child had already answered when the warning reached it, so what follows cannot replace that answer. */
  #sealed = false;

  constructor(model: string, usageByModel: Spending = {}) {
    this.#facts = { ...emptyReport(model, "running"), usageByModel, doing: "starting" };
  }

  add(event: ChildEvent): void {
    const facts = this.#facts;
    facts.firstEventMs ??= Date.now() - this.#startedAt;
    switch (event.type) {
      case "told":
        this.#sealed ||= event.text === DEADLINE_WARNING && this.answered;
        this.#reply = undefined;
        facts.doing = "waiting for the model";
        break;
      case "text":
        if (!this.#sealed) this.#streaming += event.delta;
        facts.doing = "writing";
        break;
      case "doing":
        facts.doing = event.what;
        break;
      case "reply":
        if (!this.#sealed) this.#addReply(event);
        break;
      case "usage":
        facts.usageByModel = addSpending(facts.usageByModel, event.model ?? facts.model, event.usage);
        break;
      case "tool_start":
        this.#startTool(event);
        break;
      case "tool_end":
        this.#endTool(event);
        break;
      case "declined":
        facts.declinedDialogs = [...facts.declinedDialogs, oneLine(event.question)].slice(0, DIALOGS_KEPT);
    }
  }

  #addReply(reply: EventOf<"reply">): void {
    this.#reply = reply;
    this.#facts.model = reply.model;
    const text = reply.text.trim() || this.#streaming.trim();
    this.#streaming = "";
    if (this.answered) this.#answers.push(text);
    this.#partial = this.answered ? "" : text || this.#partial;
  }

  #startTool(call: EventOf<"tool_start">): void {
    const facts = this.#facts;
    this.#running.set(call.id, call);
    facts.toolCalls++;
    facts.doing = describeToolCall(call.name, call.args);
    facts.activity = [...facts.activity, facts.doing].slice(-ACTIVITY_KEPT);
    if (isShell(call.name)) facts.lastCommand = oneLine(String(call.args.command));
  }

  #endTool({ id, failed }: EventOf<"tool_end">): void {
    const call = this.#running.get(id);
    this.#running.delete(id);
    if (!failed && (call?.name === "edit" || call?.name === "write")) this.#files.add(String(call.args.path));
  }

  /** Call before aborting, because the abort ends the command. */
  noteRunningCommand(): void {
    const call = [...this.#running.values()].findLast(({ name }) => isShell(name));
    if (call) this.#facts.runningCommand = oneLine(String(call.args.command));
  }

  /** Whether the child's last word is a whole answer. */
  get answered(): boolean {
    return this.#sealed || (this.#reply?.stop === "stop" && this.#reply.text.trim() !== "");
  }

  /** Why a child that settled has no answer. */
  get shortfall(): string {
    if (this.#reply?.stop === "error") return `The model request failed: ${providerSentence(this.#reply.error)}`;
    if (this.#reply?.stop === "length") return "The answer was cut off at the model's output limit.";
    if (this.#reply?.stop === "aborted") return "The child's request was aborted, and not by the master.";
    return "The child ended without an answer.";
  }

  progress(): TurnReport {
    const finalText = [...this.#answers, this.#streaming || this.#partial].filter(Boolean).join("\n\n");
    return { ...this.#facts, finalText, filesTouched: [...this.#files], durationMs: Date.now() - this.#startedAt };
  }

  report(status: LaneStatus): TurnReport {
    const { doing: _, ...facts } = this.progress();
    return { ...facts, status, finalText: facts.finalText.trim() };
  }
}
