import {
  type Answer,
  type Block,
  type Json,
  type Message,
  openAiError,
  textOf,
  type WireFormat,
  withLeadingSystem,
} from "./wire.ts";

const finishReasons = { end: "stop", calls: "tool_calls", length: "length" };

export const openAiCompletions: WireFormat = {
  api: "openai-completions",
  path: /^\/v1\/chat\/completions$/,
  reportsInputFirst: false,
  read: (body) =>
    withLeadingSystem(
      (body.tools ?? []).map((tool: Json) => tool.function.name),
      body.messages.map(readMessage),
    ),
  start: (answer) => deltaChunk(answer, { role: "assistant" }),
  open(block, _index, answer) {
    if (block.type !== "call") return "";
    return callChunk(answer, block, { id: block.id, type: "function", function: { name: block.name, arguments: "" } });
  },
  delta(block, _index, piece, answer) {
    if (block.type === "call") return callChunk(answer, block, { function: { arguments: piece } });
    return deltaChunk(answer, block.type === "text" ? { content: piece } : { reasoning: piece });
  },
  close(block, _index, answer) {
    if (block.type !== "thinking") return "";
    // OpenAI's own format has no signed reasoning. This is OpenRouter's extension of it, which Pi replays.
    return deltaChunk(answer, {
      reasoning_details: [{ type: "reasoning.encrypted", id: block.id, data: block.signature }],
    });
  },
  end(answer) {
    const { input, output, cacheRead, cacheWrite } = answer.usage;
    const prompt = input + cacheRead + cacheWrite;
    const usage = {
      prompt_tokens: prompt,
      prompt_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
      completion_tokens: output,
      total_tokens: prompt + output,
    };
    const finish = chunk(answer, { choices: [{ index: 0, delta: {}, finish_reason: finishReasons[answer.stop] }] });
    return `${finish}${chunk(answer, { choices: [], usage })}data: [DONE]\n\n`;
  },
  error: openAiError,
};

function readMessage({ role, content, tool_calls, tool_call_id }: Json): Message {
  const toolCalls = tool_calls?.map(({ id, function: call }: Json) => ({
    id,
    name: call.name,
    args: JSON.parse(call.arguments),
  }));
  return {
    role: role === "developer" ? "system" : role,
    text: textOf(content),
    ...(toolCalls && { toolCalls }),
    ...(tool_call_id && { toolCallId: tool_call_id }),
  };
}

function callChunk(answer: Answer, block: Block, fields: object): string {
  const index = answer.blocks.filter(({ type }) => type === "call").indexOf(block);
  return deltaChunk(answer, { tool_calls: [{ index, ...fields }] });
}

function deltaChunk(answer: Answer, delta: object): string {
  return chunk(answer, { choices: [{ index: 0, delta, finish_reason: null }] });
}

function chunk({ id, model }: Answer, fields: object): string {
  return `data: ${JSON.stringify({ id, object: "chat.completion.chunk", model, ...fields })}\n\n`;
}
