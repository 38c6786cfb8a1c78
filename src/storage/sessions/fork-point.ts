import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, getCurrentTools, type Message } from "@earendil-works/pi-ai";
import { convertToLlm, estimateTokens } from "@earendil-works/pi-coding-agent";
import type { Pin } from "../../contract/identity.ts";
import { promptTokens, sumUsage } from "../../contract/usage.ts";

/** The master's request as it left, and the reply to it so far. */
export interface SentRequest {
  messages: AgentMessage[];
  reply?: AssistantMessage;
}

export const HANDOVER = "I am handing one part of this work to a child agent.";

/** A master request that children can repeat. What costs time is worked out once, however many lanes fork. */
export class ForkPoint {
  readonly request: SentRequest;
  readonly messages: readonly Message[];
  readonly #estimate: number;
  #inherited: AgentMessage[] | undefined;

  constructor(request: SentRequest) {
    this.request = request;
    this.messages = convertToLlm(request.messages);
    this.#estimate = this.messages.reduce((sum, message) => sum + estimateTokens(message), 0);
  }

  /** Some providers report their count only at the end of the reply. */
  get tokens(): number {
    const { reply } = this.request;
    return Math.max(this.#estimate, reply ? promptTokens(sumUsage([reply.usage])) : 0);
  }

  get declaredTools(): string[] {
    return getCurrentTools(this.messages.filter((message) => message.role === "system")).map(({ name }) => name);
  }

  pin(masterSessionId: string): Pin {
    return { messages: this.messages.length + 1, tokens: this.tokens, masterSessionId };
  }

  /** What a fork's conversation begins with. The master has paid for these messages, so they carry no usage. */
  get inherited(): AgentMessage[] {
    const unpaid = (message: Message): Message => ("usage" in message ? { ...message, usage: sumUsage([]) } : message);
    this.#inherited ??= [...this.messages.map(unpaid), this.#handover()];
    return this.#inherited;
  }

  /** Stands where the delegating call was. Without a turn here, adapters merge the task into the cached prefix. */
  #handover(): AssistantMessage {
    const { api = "", provider = "", model = "", providerThinkingLevel } = this.request.reply ?? {};
    return {
      role: "assistant",
      content: [{ type: "text", text: HANDOVER }],
      api,
      provider,
      model,
      ...(providerThinkingLevel && { providerThinkingLevel }),
      // Pi takes the size of the context from the last reply.
      usage: { ...sumUsage([]), input: this.tokens, totalTokens: this.tokens },
      stopReason: "stop",
      timestamp: Date.now(),
    };
  }
}
