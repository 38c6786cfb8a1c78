import { randomBytes } from "node:crypto";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Answer, Block, Chunk, Usage, WireFormat } from "./apis/wire.ts";
import { type Reading, tokensIn } from "./meter.ts";

export interface FullReply {
  text?: string;
  /** Sent with the signature `signed-<base64 of the text>`. */
  thinking?: string;
  /** `args` is sent as JSON, except that a string is sent as it is, for malformed arguments. */
  calls?: { name: string; args: unknown; id?: string }[];
  /** "end" says that the turn is over although there are calls. Google and the Responses API always say so. */
  stop?: "length" | "end";
  /** The model that the reply names, when it is not the one asked for. */
  model?: string;
  usage?: Partial<Usage>;
  /** Spreads the calls' arguments, or without calls the text, evenly over this long. */
  streamMs?: number;
  /** Holds the stream once `after` has been sent, in the text or in a call's JSON arguments. */
  pause?: { after: string; until: Promise<unknown> };
  /** Called when the last byte is written; never for a reply that the client abandoned. */
  onEnd?: () => void;
  error?: { status: number; message: string };
}

export type Reply = string | FullReply;

interface Exchange {
  format: WireFormat;
  model: string;
  requestBytes: number;
  /** Without one, every byte of the request is plain input. */
  reading: Reading | undefined;
  response: ServerResponse;
  /** Receives each part of the usage as it is sent. */
  bill(usage: Usage): void;
}

const PACED_PIECES = 50;

export async function sendReply(reply: FullReply, exchange: Exchange): Promise<void> {
  const { format, response, bill } = exchange;
  if (response.destroyed) return;
  if (reply.error) {
    response.writeHead(reply.error.status, { "content-type": "application/json" });
    response.end(format.error(reply.error.status, reply.error.message));
    return reply.onEnd?.();
  }

  const answer = answerOf(reply, exchange);
  const steps = planSteps(reply, answer, format);
  const { usage } = answer;
  response.writeHead(200, { "content-type": format.contentType ?? "text/event-stream" });
  response.write(format.start(answer));
  exchange.reading?.publish();
  if (format.reportsInputFirst) bill({ ...usage, output: 0 });

  // Steps are timed from one origin so that late timers do not add up.
  let origin = performance.now();
  for (const { data, atMs = 0, pauses } of steps) {
    const early = origin + atMs - performance.now();
    if (early > 0) await sleep(early);
    if (response.destroyed) return;
    response.write(data);
    if (pauses) {
      await reply.pause?.until;
      origin = performance.now() - atMs;
    }
  }
  if (response.destroyed) return;
  response.end(format.end(answer));
  bill(format.reportsInputFirst ? { input: 0, output: usage.output, cacheRead: 0, cacheWrite: 0 } : usage);
  reply.onEnd?.();
}

function answerOf(reply: FullReply, exchange: Exchange): Answer {
  const { thinking, text, calls = [], stop, model = exchange.model } = reply;
  const newId = () => randomBytes(8).toString("hex");
  const blocks: Block[] = [];
  if (thinking) {
    const signature = `signed-${Buffer.from(thinking).toString("base64")}`;
    blocks.push({ type: "thinking", id: newId(), content: thinking, signature });
  }
  if (text) blocks.push({ type: "text", id: newId(), content: text });
  for (const { name, args, id = `call_${newId()}` } of calls) {
    blocks.push({ type: "call", id, name, content: typeof args === "string" ? args : JSON.stringify(args) });
  }
  const replyBytes = blocks.reduce((sum, block) => sum + Buffer.byteLength(block.content), 0);
  const usage = {
    input: tokensIn(exchange.requestBytes),
    output: tokensIn(replyBytes),
    cacheRead: 0,
    cacheWrite: 0,
    ...exchange.reading?.usage,
    ...reply.usage,
  };
  if (exchange.format.lacksCacheWrites) {
    usage.input += usage.cacheWrite;
    usage.cacheWrite = 0;
  }
  return { id: `reply_${newId()}`, model, blocks, stop: stop ?? (calls.length > 0 ? "calls" : "end"), usage };
}

function planSteps({ streamMs = 0, pause, calls }: FullReply, answer: Answer, format: WireFormat) {
  const pacedType = calls?.length ? "call" : "text";
  const paced = answer.blocks.filter((block) => streamMs > 0 && block.type === pacedType);
  const pacedLength = paced.reduce((sum, block) => sum + block.content.length, 0);
  const pausing =
    pause && answer.blocks.find((block) => block.type !== "thinking" && block.content.includes(pause.after));
  if (pause && !pausing) throw new Error(`The reply cannot pause after ${pause.after}, which it does not contain`);

  const steps: { data: Chunk; atMs?: number; pauses?: boolean }[] = [];
  let atMs = 0;
  for (const [index, block] of answer.blocks.entries()) {
    const { content } = block;
    const isPaced = paced.includes(block);
    const size = isPaced ? Math.max(1, Math.floor(pacedLength / PACED_PIECES)) : content.length;
    const pauseAt = pause && block === pausing ? content.indexOf(pause.after) + pause.after.length : -1;
    steps.push({ data: format.open(block, index, answer) });
    for (let from = 0; from < content.length; ) {
      const to = Math.min(from + size, from < pauseAt ? pauseAt : content.length);
      if (isPaced) atMs += (streamMs * (to - from)) / pacedLength;
      steps.push({ data: format.delta(block, index, content.slice(from, to), answer), atMs, pauses: to === pauseAt });
      from = to;
    }
    steps.push({ data: format.close(block, index, answer) });
  }
  return steps;
}
