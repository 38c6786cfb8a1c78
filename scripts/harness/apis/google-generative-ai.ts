import { type Answer, type Json, type Message, textOf, type WireFormat } from "./wire.ts";

export const googleGenerativeAi: WireFormat = {
  api: "google-generative-ai",
  path: /^\/v1\/models\/(?<model>.+):streamGenerateContent$/,
  reportsInputFirst: false,
  lacksCacheWrites: true,
  read: (body) => ({
    system: textOf(body.systemInstruction?.parts),
    tools: (body.tools ?? []).flatMap((group: Json) => group.functionDeclarations).map((tool: Json) => tool.name),
    messages: body.contents.flatMap(readContent),
  }),
  start: () => "",
  open: () => "",
  delta(block, _index, text, answer) {
    if (block.type === "call") return "";
    // Pi replays a signature only if its length is right for base64.
    return partChunk(answer, {
      text,
      ...(block.type === "thinking" && { thought: true, thoughtSignature: `_${block.signature}` }),
    });
  },
  close(block, _index, answer) {
    if (block.type !== "call") return "";
    // A call arrives whole, so its arguments can be neither partial nor malformed.
    return partChunk(answer, { functionCall: { id: block.id, name: block.name, args: JSON.parse(block.content) } });
  },
  end(answer) {
    const { input, output, cacheRead } = answer.usage;
    return chunk(answer, {
      candidates: [{ finishReason: answer.stop === "length" ? "MAX_TOKENS" : "STOP" }],
      usageMetadata: {
        promptTokenCount: input + cacheRead,
        cachedContentTokenCount: cacheRead,
        candidatesTokenCount: output,
        totalTokenCount: input + cacheRead + output,
      },
    });
  },
  error: (code, message) =>
    JSON.stringify({ error: { code, message, status: code < 500 ? "INVALID_ARGUMENT" : "INTERNAL" } }),
};

function readContent({ role, parts }: Json): Message[] {
  const ofKind = (kind: string): Json[] => parts.flatMap((part: Json) => part[kind] ?? []);
  const results = ofKind("functionResponse").map(
    ({ id, response }): Message => ({
      role: "tool",
      text: response.error ?? response.output,
      toolCallId: id,
      isError: "error" in response,
    }),
  );
  if (results.length === parts.length) return results;
  const toolCalls = ofKind("functionCall").map(({ id, name, args }) => ({ id, name, args }));
  const text = textOf(parts.filter((part: Json) => !part.thought));
  return [
    ...results,
    { role: role === "model" ? "assistant" : role, text, ...(toolCalls.length > 0 && { toolCalls }) },
  ];
}

function partChunk(answer: Answer, part: object): string {
  return chunk(answer, { candidates: [{ content: { role: "model", parts: [part] } }] });
}

function chunk({ id, model }: Answer, fields: object): string {
  return `data: ${JSON.stringify({ responseId: id, modelVersion: model, ...fields })}\n\n`;
}
