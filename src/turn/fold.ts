import { emptyReport } from "../contract/lane-result.ts";
import type { LaneStatus, TurnReport } from "../contract/result.ts";
import { addSpending, costOf, type Spending } from "../contract/usage.ts";
import { oneLine } from "../text/plain.ts";
import { isJson, isReport, readAnswer, withoutReasoning } from "./answer.ts";
import type { ChildEvent, EventOf } from "./child.ts";
import { isWarning } from "./deadline.ts";
import { ToolFacts } from "./tool-facts.ts";
import { providerSentence } from "./wording.ts";

const DIALOGS_KEPT = 5;

/** Why a child that has settled has no answer. Asking again may help only if its request itself went well. */
interface Shortfall {
  cause: string;
  mayAskAgain: boolean;
}

/** Folds a child's events into the facts and the answer of its turn. */
export class Fold {
  readonly tools: ToolFacts;
  shortfall: Shortfall = { cause: "The child ended without an answer.", mayAskAgain: false };
  readonly #facts: TurnReport;
  readonly #wantsJson: boolean;
  readonly #startedAt = performance.now();
  /** A steered child can finish more than once in a turn. */
  readonly #answers: string[] = [];
  readonly #elsewhere = new Set<string>();
  /** The child has been asked something since its last answer. */
  #owesAnswer = true;
  /** A report that came beside the latest tool calls. The last message may only point to it. */
  #report = "";
  #partial = "";
  #streaming = "";
  #question: string | undefined;
  /** The child had already answered when a warning reached it, so what follows cannot replace that answer. */
  #sealed = false;

  constructor(model: string, tools: readonly string[], usageByModel: Spending = {}, wantsJson = false) {
    this.#wantsJson = wantsJson;
    this.#facts = { ...emptyReport(model, "running"), usageByModel, doing: "starting" };
    this.tools = new ToolFacts(tools);
  }

  get answered(): boolean {
    return this.#sealed || !this.#owesAnswer;
  }

  get cost(): number {
    return costOf(this.#facts.usageByModel);
  }

  /** The child has read a message from its master or a person. An extension's follow-up does not undo an answer. */
  expectAnswer(): void {
    this.#owesAnswer = true;
  }

  add(event: ChildEvent): void {
    const facts = this.#facts;
    facts.firstEventMs ??= Math.round(performance.now() - this.#startedAt);
    switch (event.type) {
      case "told":
        this.#sealed ||= isWarning(event.text) && this.answered;
        facts.doing = "waiting for the model";
        break;
      case "text":
        if (!this.#sealed) this.#streaming += event.delta;
        facts.doing = "writing";
        break;
      case "doing":
        facts.doing = event.what;
        break;
      case "asking":
        this.#question = event.question;
        break;
      case "reply":
        if (!this.#sealed) this.#addReply(event);
        break;
      case "usage":
        facts.usageByModel = addSpending(facts.usageByModel, event.model ?? facts.model, event.usage);
        break;
      case "tool_start":
        this.tools.start(event);
        facts.doing = String(this.tools.facts.activity.at(-1));
        break;
      case "refused":
        this.tools.refuse(event);
        break;
      case "tool_end":
        this.tools.end(event);
        break;
      case "wrote_elsewhere": {
        const paths = oneLine([...this.#elsewhere.add(event.path)].join(", "), 100);
        facts.unmeasured = `${paths} and the commands' changes, as an extension's tools did not write on this machine`;
        break;
      }
      case "declined":
        facts.declinedDialogs = [...facts.declinedDialogs, oneLine(event.question)].slice(0, DIALOGS_KEPT);
    }
  }

  progress(): TurnReport {
    const unfinished = this.answered ? "" : withoutReasoning(this.#streaming) || this.#partial;
    return {
      ...this.#facts,
      ...this.tools.facts,
      ...(this.#question !== undefined && { doing: this.#question, needsInput: true }),
      finalText: [...this.#answers, unfinished].filter(Boolean).join("\n\n"),
      durationMs: Math.round(performance.now() - this.#startedAt),
    };
  }

  report(status: LaneStatus): TurnReport {
    const { doing: _doing, needsInput: _needsInput, ...facts } = this.progress();
    return { ...facts, status, finalText: facts.finalText.trim() };
  }

  #addReply(reply: EventOf<"reply">): void {
    const wasCutShort = reply.stop === "error" || reply.stop === "aborted";
    const said = withoutReasoning(reply.text || (wasCutShort ? this.#streaming : "")).trim();
    this.#facts.model = reply.model;
    this.#streaming = "";
    const reading = readReply(reply, this.#wantsJson);
    if (typeof reading === "string") {
      if (this.#wantsJson && isJson(reading)) this.#report = "";
      this.#answers.push(...(this.#report.length > reading.length ? [this.#report] : []), reading);
      this.#owesAnswer = false;
      this.#report = "";
      this.#partial = "";
      return;
    }
    this.shortfall = reading;
    if (reply.hasCalls && said) this.#report = isReport(said) ? said : "";
    this.#partial = said || this.#partial;
  }
}

function readReply({ stop, error, text, hasCalls }: EventOf<"reply">, wantsJson: boolean): string | Shortfall {
  const failure = (cause: string): Shortfall => ({ cause, mayAskAgain: false });
  if (stop === "error") return failure(`The model request failed: ${providerSentence(error)}`);
  if (stop === "length") return failure("The answer was cut off at the model's output limit.");
  if (stop === "aborted") return failure("The child's request was aborted, and not by the master.");
  // Some servers say "stop" beside tool calls.
  const reading = hasCalls ? { fault: "it was a tool call" } : readAnswer(text, wantsJson);
  if ("answer" in reading) return reading.answer;
  return { cause: `The child's last message was no answer: ${reading.fault}.`, mayAskAgain: true };
}
