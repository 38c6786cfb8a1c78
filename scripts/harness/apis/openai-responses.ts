import {
  type Block,
  type Json,
  type Message,
  namedEvent,
  openAiError,
  textOf,
  type WireFormat,
  withLeadingSystem,
} from "./wire.ts";

const deltaEvents = {
  thinking: "response.reasoning_summary_text.delta",
  text: "response.output_text.delta",
  call: "response.function_call_arguments.delta",
};

export const openAiResponses: WireFormat = {
  api: "openai-responses",
  path: /^\/v1\/responses$/,
  reportsInputFirst: false,
  read: (body) =>
    withLeadingSystem(
      (body.tools ?? []).map((tool: Json) => tool.name),
      readItems(body.input),
    ),
  start: ({ id, model }) => namedEvent("response.created", { response: { id, model, status: "in_progress" } }),
  open: (block, index) =>
    namedEvent("response.output_item.added", { output_index: index, item: itemOf({ ...block, content: "" }) }),
  delta: (block, index, piece) => namedEvent(deltaEvents[block.type], { output_index: index, delta: piece }),
  close: (block, index) => namedEvent("response.output_item.done", { output_index: index, item: itemOf(block) }),
  end({ id, model, blocks, stop, usage }) {
    const status = stop === "length" ? "incomplete" : "completed";
    const input = usage.input + usage.cacheRead + usage.cacheWrite;
    return namedEvent(`response.${status}`, {
      response: {
        id,
        model,
        status,
        incomplete_details: stop === "length" ? { reason: "max_output_tokens" } : null,
        output: blocks.map(itemOf),
        usage: {
          input_tokens: input,
          input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
          output_tokens: usage.output,
          total_tokens: input + usage.output,
        },
      },
    });
  },
  error: openAiError,
};

function readItems(items: Json[]): Message[] {
  const messages: Message[] = [];
  for (const item of items) {
    if (item.type === "function_call") {
      // Calls are items of their own here, but belong to one assistant turn as in the other formats.
      const last = messages.at(-1);
      const turn: Message = last?.role === "assistant" ? last : { role: "assistant", text: "" };
      if (turn !== last) messages.push(turn);
      turn.toolCalls = [
        ...(turn.toolCalls ?? []),
        { id: item.call_id, name: item.name, args: JSON.parse(item.arguments) },
      ];
    } else if (item.type === "function_call_output") {
      messages.push({ role: "tool", text: textOf(item.output), toolCallId: item.call_id });
    } else if (item.role && item.content) {
      messages.push({ role: item.role === "developer" ? "system" : item.role, text: textOf(item.content) });
    }
  }
  return messages;
}

function itemOf(block: Block) {
  const { id, content: text } = block;
  switch (block.type) {
    case "thinking":
      return {
        type: "reasoning",
        id: `rs_${id}`,
        summary: [{ type: "summary_text", text }],
        encrypted_content: block.signature,
      };
    case "text":
      return { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text }] };
    case "call":
      return { type: "function_call", id: `fc_${id}`, call_id: id, name: block.name, arguments: text };
  }
}
