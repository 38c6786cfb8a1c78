import { cleanupSessionResources, type ToolCall } from "@earendil-works/pi-ai";
import type { ExtensionRunner } from "@earendil-works/pi-coding-agent";
import type { Answer, MasterLink, Question } from "../child/link.ts";
import { lentTool, runnerWith } from "../host/agent-session.ts";
import { withoutAdditions } from "../host/context-hooks.ts";
import { attempt, unlessAborted } from "../processes/timing.ts";
import { runnerFor } from "./borrower.ts";
import { sendRequest } from "./requests.ts";
import { ToolLender } from "./tool-lender.ts";

/** Serves one turn of a child from the master's own extensions, whose live state a second copy would lack. */
export class Lender extends ToolLender implements MasterLink {
  /** The child has copies of the others. A hook that changes sides during the turn must not fall between the two. */
  readonly #contextHooks = this.master.contextHooks.live;

  override close(): void {
    super.close();
    attempt(() => cleanupSessionResources(this.borrower.sessionId));
  }

  context(messages: Question<"context">, signal?: AbortSignal): Answer<"context"> {
    const runner = runnerWith(this.#runner(signal), { extensions: this.#contextHooks.flatMap(withoutAdditions) });
    return unlessAborted(this.until(signal), runner.emitContext(messages));
  }

  async request(question: Question<"request">, signal?: AbortSignal): Answer<"request"> {
    const reply = await sendRequest(question, this.borrower, this.master, this.until(signal));
    for (const block of reply.content) if (block.type === "toolCall") attempt(() => this.#mend(block));
    return reply;
  }

  route([model, messages, options]: Question<"route">, signal?: AbortSignal): Answer<"route"> {
    const { modelRuntime } = this.master.session;
    return modelRuntime.resolveModel(model, messages, { ...options, signal: this.until(signal) });
  }

  payload(payload: unknown, signal?: AbortSignal): Answer<"payload"> {
    return this.#runner(signal).emitBeforeProviderRequest(payload);
  }

  headers(headers: Question<"headers">, signal?: AbortSignal): Answer<"headers"> {
    return this.#runner(signal).emitBeforeProviderHeaders(headers);
  }

  #runner(signal: AbortSignal | undefined): ExtensionRunner {
    return runnerFor(this.borrower, this.master, this.until(signal));
  }

  /** An extension's tool may mend its arguments before they are validated, and the child has no copy of that code. */
  #mend(call: ToolCall): void {
    const mended = lentTool(this.master.session, call.name)?.prepareArguments?.(call.arguments);
    if (mended) Object.assign(call, { arguments: mended });
  }
}
