import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionRunner, ToolCallEvent, ToolResultEvent } from "@earendil-works/pi-coding-agent";
import type { Answer, Gate, ToolOutcome } from "../child/link.ts";
import { writingTools } from "../contract/identity.ts";
import { isFileWriter, isGrant } from "../contract/profiles.ts";
import { lentTool } from "../host/agent-session.ts";
import type { Master } from "../host/master.ts";
import { shellMark } from "../processes/lifeline.ts";
import { unlessAborted } from "../processes/timing.ts";
import { oneLine, shellWord } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import { describeToolCall } from "../turn/wording.ts";
import { fileNamed, statsOf, versionOf } from "../work/files.ts";
import { type Borrower, runnerFor, toolContextFor } from "./borrower.ts";
import type { Errand, Questions } from "./questions.ts";

type CallEvent = { toolCallId: string; toolName: string; input: ToolCall["input"] };

/** Puts a child's tool calls to the master's guards, and runs those whose tool is an extension's. */
export class ToolLender implements Gate {
  protected readonly master: Master;
  protected readonly borrower: Borrower;
  readonly #questions: Questions;
  readonly #life = new AbortController();
  #openQuestions = 0;

  constructor(master: Master, questions: Questions, borrower: Borrower) {
    this.master = master;
    this.borrower = borrower;
    this.#questions = questions;
  }

  /** Ends whatever is still being done for the child, and refuses it anything more. */
  close(): void {
    this.#life.abort(new Error("The lane has ended."));
  }

  async checkCall(call: ToolCall, signal?: AbortSignal): Answer<"checkCall"> {
    const { launch, workplace, ready } = this.borrower;
    const { runner } = this.master;
    this.#life.signal.throwIfAborted();
    if (writingTools(launch.identity).includes(call.name) && !this.master.tools.has(call.name))
      return { refusal: `${call.name} has been taken from the master, so this child has lost it too.` };
    await ready;
    const event = this.#eventFor(call);
    const objection = runner.hasHandlers("tool_call") && (await this.#askGuards(call, event, signal));
    if (objection) return { refusal: objection };
    const input = workplace?.paths?.fromGuards(call.input, event.input) ?? event.input;
    const refusal = await workplace?.check({ ...call, input });
    this.#life.signal.throwIfAborted();
    return refusal ? { refusal } : { input, wantsResult: workplace !== undefined || runner.hasHandlers("tool_result") };
  }

  async checkResult(outcome: ToolOutcome, signal?: AbortSignal): Answer<"checkResult"> {
    const { content, details, isError, usage } = outcome;
    const event = { type: "tool_result", ...this.#eventFor(outcome), content, details, isError, usage };
    try {
      return await this.#errand(outcome, signal, (runner) => runner.emitToolResult(event as ToolResultEvent));
    } finally {
      this.borrower.workplace?.ran(outcome);
    }
  }

  async runTool(call: ToolCall, signal?: AbortSignal): Answer<"runTool"> {
    const { master, borrower } = this;
    const tool = lentTool(master.session, call.name);
    if (!tool) throw new Error(`The master no longer has ${call.name}.`);
    const placed = borrower.workplace?.paths?.forMastersTool(call) ?? call.input;
    const input = call.name === "bash" ? { ...placed, command: commandPrefix(borrower) + placed.command } : placed;
    const file = isFileWriter(call.name) ? fileNamed(input.path, master.cwd) : undefined;
    const before = file && versionOf(statsOf(file));
    // Pi always passes a function here, so a tool may call it unchecked, even from a timer.
    const onUpdate = (): void => {};
    const result = await this.#errand(call, signal, (runner, { signal: until }) =>
      tool.execute(call.id, input, until, onUpdate, toolContextFor(borrower, runner, call.id, until)),
    );
    if (!result) throw new Error(`${call.name} gave no result.`);
    // A sandbox or another machine has files that no snapshot sees.
    if (file && !result.isError && versionOf(statsOf(file)) === before)
      borrower.emit({ type: "wrote_elsewhere", path: `${call.input.path}` });
    return result;
  }

  /** Fires with `signal`, or when the lane has ended. */
  protected until(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#life.signal]) : this.#life.signal;
  }

  /** Guards know a reviewer's `git` as the command that it is, and a private copy's paths as the project's. */
  #eventFor({ id, name, input }: ToolCall): CallEvent {
    const { launch, workplace } = this.borrower;
    const { search } = launch.identity;
    const shown = workplace?.paths?.forGuards(input) ?? structuredClone(input);
    if (name !== "git" || search?.tool !== "git") return { toolCallId: id, toolName: name, input: shown };
    const command = `${input.command}`.trim().replace(/^(?!git\b|cd )/, "git ");
    return { toolCallId: id, toolName: "bash", input: { ...shown, command } };
  }

  /** Gives the reason not to run the call. Guards may change `event.input`. */
  #askGuards(call: ToolCall, event: CallEvent, signal: AbortSignal | undefined): Promise<string | undefined> {
    // Told that another tool is calling, a tool answers in its result, and not later in the master's conversation.
    const caller = isGrant(event.toolName) && { parentToolCallId: `dede:${this.borrower.id}` };
    return this.#errand(call, signal, async (runner, errand) => {
      const verdict = await runner.emitToolCall({ type: "tool_call", ...event, ...caller } as ToolCallEvent);
      // A guard may take silence for consent.
      if (errand.unanswered) return `A guard asked the user, and nobody answered: ${errand.unanswered}`;
      return verdict?.block ? verdict.reason || "A guard blocked it." : undefined;
    });
  }

  /** Runs an extension's code for the child. It ends when the child stops. */
  async #errand<Result>(
    { name, input }: ToolCall,
    signal: AbortSignal | undefined,
    work: (runner: ExtensionRunner, errand: Errand) => Promise<Result>,
  ): Promise<Result> {
    const { id: lane, emit } = this.borrower;
    const until = this.until(signal);
    until.throwIfAborted();
    const subject = oneLine(describeToolCall(name, input), 120);
    const errand: Errand = { lane, subject, signal: until, onAsk: (question) => this.#waitForPerson(question) };
    const runner = runnerFor(this.borrower, this.master, until);
    const done = this.#questions.during(errand, () => work(runner, errand));
    try {
      return await unlessAborted(until, done);
    } finally {
      if (errand.unanswered && !until.aborted) emit({ type: "declined", question: errand.unanswered });
    }
  }

  #waitForPerson(question: string): () => void {
    const { emit } = this.borrower;
    this.#openQuestions++;
    emit({ type: "asking", question });
    return () => {
      this.#openQuestions--;
      if (this.#openQuestions === 0) emit({ type: "asking", question: undefined });
    };
  }
}

/** The variables go through a private file, because a command line is there for everyone to read. */
function commandPrefix({ lifelineFolder: folder, launch: { settings } }: Borrower): string {
  if (!folder) return "";
  const exports = Object.entries(settings.env).map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
  if (exports.length === 0) return shellMark(folder);
  const file = join(folder, "env.sh");
  writeFileSync(file, exports.join(""), { mode: 0o600 });
  return `${shellMark(folder)}[ ! -r ${shellWord(file)} ] || . ${shellWord(file)}; `;
}
