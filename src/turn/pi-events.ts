import type { AgentMessage, AgentToolResult } from "@earendil-works/pi-agent-core";
import type { AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { AgentSessionEvent, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { ChildEvent } from "./child.ts";

/** The session entry with which a child's bootstrap records a dialog that it declined. */
export const DECLINED_ENTRY = "dede-declined";
/** The same for a tool call that was not allowed to run: `{ id, why }`. */
export const REFUSED_ENTRY = "dede-refused";

function textOf(content: string | readonly { type: string; text?: string }[]): string {
  if (typeof content === "string") return content;
  return content.flatMap((block) => (block.type === "text" ? [String(block.text)] : [])).join("\n");
}

function fromMessage(message: AgentMessage): ChildEvent[] {
  if (message.role === "user") return [{ type: "told", text: textOf(message.content) }];
  if (message.role === "toolResult") return message.usage ? [{ type: "usage", usage: message.usage }] : [];
  if (message.role !== "assistant") return [];
  const model = `${message.provider}/${message.responseModel ?? message.model}`;
  const error = String(message.errorMessage ?? "");
  const hasCalls = message.content.some(({ type }) => type === "toolCall");
  return [
    { type: "usage", model, usage: { ...message.usage } },
    { type: "reply", text: textOf(message.content), hasCalls, stop: String(message.stopReason), error, model },
  ];
}

function fromEntry(entry: SessionEntry): ChildEvent[] {
  if (entry.type === "usage")
    return [{ type: "usage", model: `${entry.provider}/${entry.model}`, usage: { ...entry.usage } }];
  if (entry.type === "custom" && entry.customType === DECLINED_ENTRY)
    return [{ type: "declined", question: String(entry.data) }];
  if (entry.type === "custom" && entry.customType === REFUSED_ENTRY)
    return [{ type: "refused", id: String(Object(entry.data).id), why: String(Object(entry.data).why) }];
  return [];
}

/** Pi's shell tools give the exit code as data. One that an extension has replaced may only end with Pi's sentence. */
function outcomeOf(result: Partial<AgentToolResult<unknown>> | undefined, failed: boolean): string | undefined {
  const code: unknown = Object(result?.structuredContent).exit_code;
  if (typeof code === "number") return `exit ${code}`;
  const end = failed ? textOf(result?.content ?? []).slice(-400) : "";
  const [, said] = /Command exited with code (\d+)\s*$/.exec(end) ?? [];
  if (said) return `exit ${said}`;
  if (end.endsWith("Command aborted")) return "unfinished";
  return end.includes("Command timed out after") ? "timed out" : undefined;
}

export function fromStream(update: AssistantMessageEvent): ChildEvent[] {
  if (update.type === "text_delta") return [{ type: "text", delta: String(update.delta) }];
  return update.type === "thinking_start" ? [{ type: "doing", what: "thinking" }] : [];
}

/** Pi's events are the same in a session and over RPC, so every runner reads them here. */
export function fromPiEvent(event: AgentSessionEvent): ChildEvent[] {
  switch (event.type) {
    case "message_update":
      return fromStream(event.assistantMessageEvent);
    case "message_end":
      return fromMessage(event.message);
    case "entry_appended":
      return fromEntry(event.entry);
    case "tool_execution_start":
      return [
        { type: "tool_start", id: String(event.toolCallId), name: String(event.toolName), args: { ...event.args } },
      ];
    case "tool_execution_end":
      return [
        {
          type: "tool_end",
          id: String(event.toolCallId),
          failed: event.isError,
          outcome: outcomeOf(event.result, event.isError),
        },
      ];
    case "auto_retry_start":
      return [{ type: "doing", what: `retrying (${event.attempt} of ${event.maxAttempts})` }];
    case "compaction_start":
      return [{ type: "doing", what: "compacting its context" }];
    case "compaction_end":
      return event.result?.usage ? [{ type: "usage", usage: event.result.usage }] : [];
    case "agent_settled":
      return [{ type: "settled", aborted: event.aborted }];
    default:
      return [];
  }
}
