import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { cleanupSessionResources } from "@earendil-works/pi-ai";
import type {
  ExtensionContext,
  ExtensionRunner,
  ExtensionToolContext,
  ToolCallEvent,
  ToolResultEvent,
} from "@earendil-works/pi-coding-agent";
import type { MasterLink } from "../child/link.ts";
import { callableTools, writingTools } from "../contract/identity.ts";
import { isFileWriter, isGrant } from "../contract/profiles.ts";
import { lentTool, runnerWith } from "../host/agent-session.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { shellMark } from "../processes/lifeline.ts";
import { attempt, unlessAborted } from "../processes/timing.ts";
import { oneLine, shellWord } from "../text/plain.ts";
import type { ChildEvent, ToolCall } from "../turn/child.ts";
import { describeToolCall } from "../turn/wording.ts";
import { fileNamed, statsOf, versionOf } from "../work/files.ts";
import type { Workplace } from "../work/workplace.ts";
import type { Errand, Questions } from "./questions.ts";
import { sendRequest } from "./requests.ts";

export interface Borrower {
  id: string;
  launch: Launch;
  sessionId: string;
  lifelineFolder: string | undefined;
  /** Absent for a child that cannot write. */
  workplace: Workplace | undefined;
  /** What its tool calls may need has been written. */
  ready: Promise<unknown> | undefined;
  emit(event: ChildEvent): void;
  stop(reason: string): void;
}

type Answer<Name extends keyof MasterLink> = ReturnType<MasterLink[Name]>;
type Question<Name extends keyof MasterLink> = Parameters<MasterLink[Name]>[0];

/** Serves one turn of a child from the master's own extensions, whose live state a second copy would lack. */
export class Lender implements MasterLink {
  readonly #master: Master;
  readonly #questions: Questions;
  readonly #borrower: Borrower;
  readonly #life = new AbortController();
  #openQuestions = 0;

  constructor(master: Master, questions: Questions, borrower: Borrower) {
    this.#master = master;
    this.#questions = questions;
    this.#borrower = borrower;
  }

  /** Ends whatever is still being done for the child, and refuses it anything more. */
  close(): void {
    this.#life.abort(new Error("The lane has ended."));
    attempt(() => cleanupSessionResources(this.#borrower.sessionId));
  }

  async checkCall(call: ToolCall, signal?: AbortSignal): Answer<"checkCall"> {
    const { launch, workplace, ready } = this.#borrower;
    this.#life.signal.throwIfAborted();
    if (writingTools(launch.identity).includes(call.name) && !this.#master.tools.has(call.name))
      return { refusal: `${call.name} has been taken from the master, so this child has lost it too.` };
    await ready;
    const event = this.#eventFor(call);
    // Told that another tool is calling, a tool answers in its result, and not later in the master's conversation.
    const caller = isGrant(event.toolName) && { parentToolCallId: `dede:${this.#borrower.id}` };
    const verdict = await this.#errand(call, signal, "tool_call", async (runner, errand) => {
      const blocked = await runner.emitToolCall({ type: "tool_call", ...event, ...caller } as ToolCallEvent);
      // A guard may take silence for consent.
      if (errand.unanswered) return `A guard asked the user, and nobody answered: ${errand.unanswered}`;
      return blocked?.block ? blocked.reason || "A guard blocked it." : undefined;
    });
    if (verdict) return { refusal: verdict };
    const input = workplace?.paths?.fromGuards(call.input, event.input) ?? event.input;
    const refusal = await workplace?.check({ ...call, input });
    this.#life.signal.throwIfAborted();
    const wantsResult = workplace !== undefined || this.#master.session.extensionRunner.hasHandlers("tool_result");
    return refusal ? { refusal } : { input, wantsResult };
  }

  async checkResult(outcome: Question<"checkResult">, signal?: AbortSignal): Answer<"checkResult"> {
    const { content, details, isError, usage } = outcome;
    const event = { type: "tool_result", ...this.#eventFor(outcome), content, details, isError, usage };
    try {
      return await this.#errand(outcome, signal, "tool_result", (runner) =>
        runner.emitToolResult(event as ToolResultEvent),
      );
    } finally {
      this.#borrower.workplace?.ran(outcome);
    }
  }

  async runTool(call: ToolCall, signal?: AbortSignal): Answer<"runTool"> {
    const tool = lentTool(this.#master.session, call.name);
    if (!tool) throw new Error(`The master no longer has ${call.name}.`);
    const placed = this.#borrower.workplace?.paths?.forMastersTool(call) ?? call.input;
    const input = call.name === "bash" ? { ...placed, command: this.#commandPrefix() + placed.command } : placed;
    const file = isFileWriter(call.name) ? fileNamed(input.path, this.#master.cwd) : undefined;
    const before = file && versionOf(statsOf(file));
    const result = await this.#errand(call, signal, undefined, (runner, errand) =>
      tool.execute(call.id, input, errand.signal, undefined, this.#toolContext(runner, call.id, errand.signal)),
    );
    if (!result) throw new Error(`${call.name} gave no result.`);
    // A sandbox or another machine has files that no snapshot sees.
    if (file && !result.isError && versionOf(statsOf(file)) === before)
      this.#borrower.emit({ type: "wrote_elsewhere", path: `${call.input.path}` });
    return result;
  }

  async context(messages: Question<"context">, signal?: AbortSignal): Answer<"context"> {
    const runner = runnerWith(this.#runner(this.#until(signal)), { extensions: this.#master.contextHooks.live });
    const hidden = await unlessAborted(this.#until(signal), runner.emitContext(messages));
    // Any message that a hook has added is about the master's conversation.
    const known = new Set(messages.map(({ role, timestamp }) => `${role} ${timestamp}`));
    return hidden.filter(({ role, timestamp }) => role === "system" || known.has(`${role} ${timestamp}`));
  }

  async request(question: Question<"request">, signal?: AbortSignal): Answer<"request"> {
    const until = this.#until(signal);
    const reply = await sendRequest(question, {
      ...this.#borrower,
      master: this.#master,
      runner: this.#runner(until),
      signal: until,
    });
    // A granted tool may mend its arguments before they are validated, and the child has no copy of that code.
    for (const block of reply.content) {
      if (block.type !== "toolCall" || !isGrant(block.name)) continue;
      const tool = lentTool(this.#master.session, block.name);
      attempt(() => Object.assign(block, { arguments: tool?.prepareArguments?.(block.arguments) ?? block.arguments }));
    }
    return reply;
  }

  route([model, messages, options]: Question<"route">, signal?: AbortSignal): Answer<"route"> {
    return this.#master.session.modelRuntime.resolveModel(model, messages, { ...options, signal: this.#until(signal) });
  }

  payload(payload: unknown, signal?: AbortSignal): Answer<"payload"> {
    return this.#runner(this.#until(signal)).emitBeforeProviderRequest(payload);
  }

  headers(headers: Question<"headers">, signal?: AbortSignal): Answer<"headers"> {
    return this.#runner(this.#until(signal)).emitBeforeProviderHeaders(headers);
  }

  #until(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#life.signal]) : this.#life.signal;
  }

  /** Guards know a reviewer's `git` as the command that it is, and a private copy's paths as the project's. */
  #eventFor({ id, name, input }: ToolCall): { toolCallId: string; toolName: string; input: ToolCall["input"] } {
    const { launch, workplace } = this.#borrower;
    const shown = workplace?.paths?.forGuards(input) ?? structuredClone(input);
    if (name !== "git" || launch.identity.search?.tool !== "git")
      return { toolCallId: id, toolName: name, input: shown };
    const command = `${input.command}`.trim().replace(/^(?!git\b|cd )/, "git ");
    return { toolCallId: id, toolName: "bash", input: { ...shown, command } };
  }

  /** Runs an extension's code for the child, unless there is no handler for `event`. It ends when the child stops. */
  async #errand<Result>(
    { name, input }: ToolCall,
    signal: AbortSignal | undefined,
    event: string | undefined,
    work: (runner: ExtensionRunner, errand: Errand) => Promise<Result>,
  ): Promise<Result | undefined> {
    if (event && !this.#master.session.extensionRunner.hasHandlers(event)) return undefined;
    const { id: lane, emit } = this.#borrower;
    const onAsk = (question: string): (() => void) => {
      this.#openQuestions++;
      emit({ type: "asking", question });
      return () => (--this.#openQuestions === 0 ? emit({ type: "asking", question: undefined }) : undefined);
    };
    const errand: Errand = {
      lane,
      subject: oneLine(describeToolCall(name, input), 120),
      signal: this.#until(signal),
      onAsk,
    };
    try {
      errand.signal.throwIfAborted();
      return await unlessAborted(
        errand.signal,
        this.#questions.during(errand, () => work(this.#runner(errand.signal), errand)),
      );
    } finally {
      if (errand.unanswered && !errand.signal.aborted) emit({ type: "declined", question: errand.unanswered });
    }
  }

  /** Handlers find the child's model and signal in their context. They cannot abort, compact or end the master. */
  #runner(signal: AbortSignal): ExtensionRunner {
    const { session } = this.#master;
    const { launch, stop } = this.#borrower;
    const abort = (): void => stop("One of the master's extensions stopped it.");
    const createContext = (): ExtensionContext =>
      withValues(session.extensionRunner.createContext(), {
        model: this.#master.findModel(launch.identity.model),
        thinkingLevel: launch.identity.thinking,
        signal,
        abort,
        shutdown: abort,
        compact: () => {},
        isIdle: () => false,
      });
    return runnerWith(session.extensionRunner, { createContext });
  }

  #toolContext(runner: ExtensionRunner, callId: string, signal: AbortSignal): ExtensionToolContext {
    const { launch, workplace } = this.#borrower;
    const own = runner.createToolContext(callId, signal);
    const allowed = launch.identity.worktree ? [] : launch.identity.tools;
    const executeTool: ExtensionToolContext["executeTool"] = (name, args, options) =>
      allowed.includes(name)
        ? own.executeTool(name, args, options)
        : Promise.reject(new Error(`${name} is not available to this child.`));
    const tools = own.tools.filter(({ name }) => callableTools(launch.identity).includes(name));
    return withValues(runner.createContext(), {
      cwd: workplace?.paths?.cwd ?? own.cwd,
      tools,
      executeTool,
    }) as ExtensionToolContext;
  }

  /** The variables go through a private file, because a command line is there for everyone to read. */
  #commandPrefix(): string {
    const { lifelineFolder: folder, launch } = this.#borrower;
    const exports = Object.entries(launch.settings.env).map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
    if (!folder || exports.length === 0) return folder ? shellMark(folder) : "";
    const file = join(folder, "env.sh");
    writeFileSync(file, exports.join(""), { mode: 0o600 });
    return `${shellMark(folder)}[ ! -r ${shellWord(file)} ] || . ${shellWord(file)}; `;
  }
}

/** Pi's context has getters, which plain assignment cannot replace. */
function withValues(context: ExtensionContext, values: Partial<ExtensionToolContext>): ExtensionContext {
  return Object.defineProperties(context, Object.getOwnPropertyDescriptors(values));
}
