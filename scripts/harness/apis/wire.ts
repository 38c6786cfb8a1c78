export type Api =
  | "anthropic-messages"
  | "openai-responses"
  | "openai-completions"
  | "google-generative-ai"
  | "bedrock-converse-stream"
  | "openai-codex-responses";

// biome-ignore lint/suspicious/noExplicitAny: foreign formats that tests probe freely; a wrong guess fails the test.
export type Json = any;

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export interface Message {
  role: "user" | "assistant" | "tool" | "system";
  text: string;
  toolCalls?: { id: string; name: string; args: Json }[];
  toolCallId?: string;
  /** OpenAI's formats do not say whether a tool failed. */
  isError?: boolean;
}

export interface Conversation {
  /** The leading prompt. Later system messages are in `messages`. */
  system: string;
  tools: string[];
  messages: Message[];
}

export type Block =
  | { type: "thinking"; id: string; content: string; signature: string }
  | { type: "text"; id: string; content: string }
  | { type: "call"; id: string; content: string; name: string };

export interface Answer {
  id: string;
  model: string;
  blocks: Block[];
  stop: "end" | "calls" | "length";
  usage: Usage;
}

export type Chunk = string | Buffer;

/** How one API spells requests and replies. Each method but `read` returns what to send. */
export interface WireFormat {
  api: Api;
  /** Its group `model` is for an API that does not name the model in the body. */
  path: RegExp;
  /** Server-sent events by default. */
  contentType?: string;
  /** Whether `start` already tells the client the input tokens, so that an aborted reply still counts them. */
  reportsInputFirst: boolean;
  /** Such an API counts them as plain input. */
  lacksCacheWrites?: boolean;
  read(body: Json): Conversation;
  start(answer: Answer): Chunk;
  open(block: Block, index: number, answer: Answer): Chunk;
  delta(block: Block, index: number, piece: string, answer: Answer): Chunk;
  close(block: Block, index: number, answer: Answer): Chunk;
  end(answer: Answer): Chunk;
  error(status: number, message: string): string;
}

export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

/** The APIs take either a string or a list of parts, of which some have text. */
export function textOf(content: Json): string {
  if (typeof content === "string") return content;
  return (content ?? []).flatMap((part: Json) => part.text ?? []).join("\n");
}

/** OpenAI's formats carry the prompt as the first message. */
export function withLeadingSystem(tools: string[], messages: Message[]): Conversation {
  const [first, ...rest] = messages;
  return first?.role === "system" ? { system: first.text, tools, messages: rest } : { system: "", tools, messages };
}

export function openAiError(status: number, message: string): string {
  return JSON.stringify({ error: { message, type: status < 500 ? "invalid_request_error" : "server_error" } });
}
