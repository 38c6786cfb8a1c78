import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, getCurrentTools } from "@earendil-works/pi-ai";
import { convertToLlm, estimateTokens } from "@earendil-works/pi-coding-agent";
import type { Pin } from "../../contract/identity.ts";
import { promptTokens, sumUsage } from "../../contract/usage.ts";
import type { MasterRequest } from "../../host/master.ts";
import { digestOf } from "./payload-digest.ts";

/** A master request that children can repeat. What costs time is worked out once, however many lanes fork. */
export class ForkPoint {
  readonly request: MasterRequest;
  readonly #messages: AgentMessage[];
  readonly #estimate: number;
  #digest: Pin["digest"];
  #entries: Buffer | undefined;

  constructor(request: MasterRequest) {
    this.request = request;
    this.#messages = convertToLlm(request.messages);
    this.#estimate = this.#messages.reduce((sum, message) => sum + estimateTokens(message), 0);
  }

  /** Some providers report their count only at the end of the reply. */
  get tokens(): number {
    const { reply } = this.request;
    return Math.max(this.#estimate, reply ? promptTokens(sumUsage([reply.usage])) : 0);
  }

  get declaredTools(): string[] {
    return getCurrentTools(this.#messages.filter((message) => message.role === "system")).map(({ name }) => name);
  }

  pin(masterSessionId: string): Pin {
    const { payload } = this.request;
    const cacheKey = (payload as { prompt_cache_key?: unknown } | undefined)?.prompt_cache_key;
    const digest = this.#digest ?? digestOf(payload);
    if (digest) this.#digest = digest;
    return {
      messages: this.#messages.length + 1,
      tokens: this.tokens,
      masterSessionId,
      ...(typeof cacheKey === "string" && { cacheKey }),
      ...(digest && { digest }),
    };
  }

  /** The request's messages as session entries. The master has paid for them, so they carry no usage. */
  get entries(): Buffer {
    const timestamp = new Date().toISOString();
    const idOf = (index: number): string => index.toString(16).padStart(8, "0");
    const unpaid = (message: AgentMessage): AgentMessage =>
      "usage" in message ? { ...message, usage: sumUsage([]) } : message;
    this.#entries ??= Buffer.from(
      [...this.#messages.map(unpaid), this.#handover()]
        .map((message, index) => ({ id: idOf(index), parentId: index ? idOf(index - 1) : null, timestamp, message }))
        .map((entry) => `${JSON.stringify({ type: "message", ...entry })}\n`)
        .join(""),
    );
    return this.#entries;
  }

  /** Stands where the delegating call was. Without a turn here, adapters merge the task into the cached prefix. */
  #handover(): AssistantMessage {
    const { api = "", provider = "", model = "", providerThinkingLevel } = this.request.reply ?? {};
    return {
      role: "assistant",
      content: [{ type: "text", text: HANDOVER }],
      ...{ api, provider, model, ...(providerThinkingLevel && { providerThinkingLevel }) },
      // Pi takes the size of the context from the last reply.
      usage: { ...sumUsage([]), input: this.tokens, totalTokens: this.tokens },
      stopReason: "stop",
      timestamp: Date.now(),
    };
  }
}

export const HANDOVER = "I am handing one part of this work to a child agent.";
