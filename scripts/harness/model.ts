import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { zstdDecompressSync } from "node:zlib";
import { anthropicMessages } from "./apis/anthropic-messages.ts";
import { bedrockConverseStream } from "./apis/bedrock-converse-stream.ts";
import { googleGenerativeAi } from "./apis/google-generative-ai.ts";
import { openAiCodexResponses } from "./apis/openai-codex-responses.ts";
import { openAiCompletions } from "./apis/openai-completions.ts";
import { openAiResponses } from "./apis/openai-responses.ts";
import type { Api, Conversation, Json, Message, Usage, WireFormat } from "./apis/wire.ts";
import { costOf } from "./catalogue.ts";
import { createMeter, type MeterMode } from "./meter.ts";
import { type FullReply, type Reply, sendReply } from "./reply.ts";

export type { FullReply, Reply };

export interface ModelRequest extends Conversation {
  api: Api;
  model: string;
  headers: IncomingHttpHeaders;
  body: Json;
  /** Of the body, uncompressed. */
  bytes: number;
  /** `performance.now()` when the whole body had arrived, before it was parsed. */
  receivedAt: number;
  lastUser: string;
  /** The tool messages after the last user message. */
  toolResults: Message[];
  /** Resolves when the reply has ended or the client has gone. */
  closed: Promise<void>;
}

/** A promise that never resolves is a stalled provider. Throwing answers 400, and makes `close` reject. */
export type Script = (request: ModelRequest) => Reply | Promise<Reply>;

export interface ScriptedModel {
  url: string;
  script: Script;
  requests: ModelRequest[];
  /** The usage sent to clients so far, in the shape of Pi's session totals. */
  billed: Usage & { total: number; cost: number };
  /** The first request, past or future, that matches. */
  waitFor(predicate: (request: ModelRequest) => unknown): Promise<ModelRequest>;
  close(): Promise<void>;
}

export interface ModelOptions {
  /** `false` leaves the content out of `requests`, for long runs. */
  keepBodies?: boolean;
  /** Counts the input of requests in Anthropic's format as a provider would. A reply's own `usage` still wins. */
  meter?: MeterMode;
}

const formats = [
  anthropicMessages,
  openAiResponses,
  openAiCompletions,
  googleGenerativeAi,
  bedrockConverseStream,
  openAiCodexResponses,
];

export async function startModel(script: Script, options: ModelOptions = {}): Promise<ScriptedModel> {
  const { keepBodies = true } = options;
  const meter = options.meter && createMeter(options.meter);
  const watchers = new Set<(request: ModelRequest) => void>();
  const failures: unknown[] = [];
  // Closing an idle connection can race with its reuse, which would show up as a stray retry.
  const server = createServer({ keepAliveTimeout: 0 }, serve).listen(0, "127.0.0.1");
  await once(server, "listening");

  const model: ScriptedModel = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    script,
    requests: [],
    billed: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0, cost: 0 },
    async waitFor(predicate) {
      return (
        model.requests.find(predicate) ??
        new Promise((resolve) => {
          watchers.add(function watch(request) {
            if (!predicate(request)) return;
            watchers.delete(watch);
            resolve(request);
          });
        })
      );
    },
    async close() {
      const closing = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closing;
      if (failures.length > 0) throw failures.splice(0)[0];
    },
  };
  return model;

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const format = formats.find(({ path }) => path.test(pathOf(incoming)));
    if (!format) return void response.writeHead(404).end();
    // A client may be killed while it is still sending.
    const raw = await buffer(incoming).catch(() => undefined);
    if (!raw) return;
    try {
      const request = readRequest(format, raw, incoming, whenClosed(response));
      const reading = format === anthropicMessages ? meter?.(request.body) : undefined;
      model.requests.push(keepBodies ? request : withoutBody(request));
      for (const watch of watchers) watch(request);
      const reply = await model.script(request);
      await sendReply(typeof reply === "string" ? { text: reply } : reply, {
        format,
        response,
        model: request.model,
        requestBytes: request.bytes,
        reading,
        bill: (usage) => bill(request.model, usage),
      });
    } catch (error) {
      failures.push(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(400).end(format.error(400, `The script failed: ${error}`));
    }
  }

  function bill(id: string, usage: Usage) {
    for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) {
      model.billed[kind] += usage[kind];
      model.billed.total += usage[kind];
    }
    model.billed.cost += costOf(id, usage);
  }
}

function pathOf({ url = "" }: IncomingMessage): string {
  return url.replace(/\?.*/, "");
}

function whenClosed(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => (response.closed ? resolve() : response.once("close", resolve)));
}

function readRequest(format: WireFormat, raw: Buffer, incoming: IncomingMessage, closed: Promise<void>): ModelRequest {
  const receivedAt = performance.now();
  const { headers } = incoming;
  const json = headers["content-encoding"] === "zstd" ? zstdDecompressSync(raw) : raw;
  const body = JSON.parse(json.toString());
  const conversation = format.read(body);
  const { messages } = conversation;
  const lastUserAt = messages.findLastIndex(({ role }) => role === "user");
  return {
    ...conversation,
    api: format.api,
    model: body.model ?? decodeURIComponent(format.path.exec(pathOf(incoming))?.groups?.model ?? ""),
    headers,
    body,
    bytes: json.length,
    receivedAt,
    lastUser: messages[lastUserAt]?.text ?? "",
    toolResults: messages.slice(lastUserAt + 1).filter(({ role }) => role === "tool"),
    closed,
  };
}

function withoutBody(request: ModelRequest): ModelRequest {
  return { ...request, body: undefined, system: "", messages: [], lastUser: "", toolResults: [] };
}
