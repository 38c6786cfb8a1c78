import { crc32 } from "node:zlib";
import { type Block, type Json, type Message, textOf, type WireFormat } from "./wire.ts";

const stopReasons = { end: "end_turn", calls: "tool_use", length: "max_tokens" };
const STRING_HEADER = 7;
/** Two lengths and two checksums. */
const FRAME_OVERHEAD = 16;

export const bedrockConverseStream: WireFormat = {
  api: "bedrock-converse-stream",
  path: /^\/model\/(?<model>.+)\/converse-stream$/,
  contentType: "application/vnd.amazon.eventstream",
  reportsInputFirst: false,
  read: (body) => ({
    system: textOf(body.system),
    tools: (body.toolConfig?.tools ?? []).flatMap((tool: Json) => tool.toolSpec?.name ?? []),
    messages: body.messages.flatMap(readMessage),
  }),
  start: () => frame("messageStart", { role: "assistant" }),
  open(block, contentBlockIndex) {
    if (block.type !== "call") return "";
    const toolUse = { toolUseId: block.id, name: block.name };
    return frame("contentBlockStart", { contentBlockIndex, start: { toolUse } });
  },
  delta: (block, contentBlockIndex, piece) =>
    frame("contentBlockDelta", { contentBlockIndex, delta: deltaOf(block, piece) }),
  close(block, contentBlockIndex) {
    const stop = frame("contentBlockStop", { contentBlockIndex });
    if (block.type !== "thinking") return stop;
    const delta = { reasoningContent: { signature: block.signature } };
    return Buffer.concat([frame("contentBlockDelta", { contentBlockIndex, delta }), stop]);
  },
  end({ stop, usage: { input, output, cacheRead, cacheWrite } }) {
    const usage = {
      inputTokens: input,
      outputTokens: output,
      cacheReadInputTokens: cacheRead,
      cacheWriteInputTokens: cacheWrite,
      totalTokens: input + output + cacheRead + cacheWrite,
    };
    return Buffer.concat([frame("messageStop", { stopReason: stopReasons[stop] }), frame("metadata", { usage })]);
  },
  error: (status, message) => JSON.stringify({ __type: exceptionOf(status), message }),
};

function readMessage({ role, content }: Json): Message[] {
  const ofKind = (kind: string): Json[] => content.flatMap((part: Json) => part[kind] ?? []);
  const results = ofKind("toolResult").map(
    (result): Message => ({
      role: "tool",
      text: textOf(result.content),
      toolCallId: result.toolUseId,
      isError: result.status === "error",
    }),
  );
  if (results.length + ofKind("cachePoint").length === content.length) return results;
  const toolCalls = ofKind("toolUse").map(({ toolUseId, name, input }) => ({ id: toolUseId, name, args: input }));
  return [...results, { role, text: textOf(content), ...(toolCalls.length > 0 && { toolCalls }) }];
}

function deltaOf(block: Block, piece: string) {
  if (block.type === "call") return { toolUse: { input: piece } };
  return block.type === "text" ? { text: piece } : { reasoningContent: { text: piece } };
}

function exceptionOf(status: number): string {
  if (status === 429) return "ThrottlingException";
  return status < 500 ? "ValidationException" : "InternalServerException";
}

/** One message of Amazon's binary event stream. */
function frame(type: string, fields: object): Buffer {
  const headers = Buffer.concat([
    header(":message-type", "event"),
    header(":event-type", type),
    header(":content-type", "application/json"),
  ]);
  const payload = Buffer.from(JSON.stringify(fields));
  const lengths = [bigEndian(FRAME_OVERHEAD + headers.length + payload.length, 4), bigEndian(headers.length, 4)];
  return withChecksum([withChecksum(lengths), headers, payload]);
}

function header(name: string, value: string): Buffer {
  const typeAndLength = [bigEndian(STRING_HEADER, 1), bigEndian(value.length, 2)];
  return Buffer.concat([bigEndian(name.length, 1), Buffer.from(name), ...typeAndLength, Buffer.from(value)]);
}

function withChecksum(parts: Buffer[]): Buffer {
  const bytes = Buffer.concat(parts);
  return Buffer.concat([bytes, bigEndian(crc32(bytes), 4)]);
}

function bigEndian(value: number, size: number): Buffer {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntBE(value, 0, size);
  return bytes;
}
