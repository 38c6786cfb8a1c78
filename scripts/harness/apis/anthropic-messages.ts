import { type Block, type Json, type Message, namedEvent, textOf, type WireFormat } from "./wire.ts";

const stopReasons = { end: "end_turn", calls: "tool_use", length: "max_tokens" };

export const anthropicMessages: WireFormat = {
  api: "anthropic-messages",
  path: /^\/v1\/messages$/,
  reportsInputFirst: true,
  read: (body) => ({
    system: textOf(body.system),
    tools: (body.tools ?? []).map((tool: Json) => tool.name),
    messages: body.messages.flatMap(readMessage),
  }),
  start: ({ id, model, usage }) =>
    namedEvent("message_start", {
      message: {
        id,
        type: "message",
        role: "assistant",
        model,
        content: [],
        usage: {
          input_tokens: usage.input,
          output_tokens: 0,
          cache_read_input_tokens: usage.cacheRead,
          cache_creation_input_tokens: usage.cacheWrite,
        },
      },
    }),
  open: (block, index) => namedEvent("content_block_start", { index, content_block: emptyBlock(block) }),
  delta: (block, index, piece) => namedEvent("content_block_delta", { index, delta: deltaOf(block, piece) }),
  close(block, index) {
    const stop = namedEvent("content_block_stop", { index });
    if (block.type !== "thinking") return stop;
    return (
      namedEvent("content_block_delta", { index, delta: { type: "signature_delta", signature: block.signature } }) +
      stop
    );
  },
  end: ({ stop, usage }) =>
    namedEvent("message_delta", { delta: { stop_reason: stopReasons[stop] }, usage: { output_tokens: usage.output } }) +
    namedEvent("message_stop"),
  error: (status, message) =>
    JSON.stringify({ type: "error", error: { type: status < 500 ? "invalid_request_error" : "api_error", message } }),
};

function readMessage({ role, content }: Json): Message[] {
  if (typeof content === "string") return [{ role, text: content }];
  const ofType = (type: string): Json[] => content.filter((part: Json) => part.type === type);
  const results = ofType("tool_result").map(
    (part): Message => ({
      role: "tool",
      text: textOf(part.content),
      toolCallId: part.tool_use_id,
      isError: part.is_error === true,
    }),
  );
  // Tool results travel in a user message, and an effort marker is an empty system message: nobody said either.
  if (results.length === content.length) return results;
  const toolCalls = ofType("tool_use").map(({ id, name, input }) => ({ id, name, args: input }));
  return [...results, { role, text: textOf(content), ...(toolCalls.length > 0 && { toolCalls }) }];
}

function emptyBlock(block: Block) {
  if (block.type === "call") return { type: "tool_use", id: block.id, name: block.name, input: {} };
  return block.type === "text" ? { type: "text", text: "" } : { type: "thinking", thinking: "", signature: "" };
}

function deltaOf(block: Block, piece: string) {
  if (block.type === "call") return { type: "input_json_delta", partial_json: piece };
  return block.type === "text" ? { type: "text_delta", text: piece } : { type: "thinking_delta", thinking: piece };
}
