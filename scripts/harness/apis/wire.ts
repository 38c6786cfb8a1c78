export type Api = "anthropic-messages" | "openai-responses" | "openai-completions";

// biome-ignore lint/suspicious/noExplicitAny: three foreign formats that tests probe freely; a wrong guess fails the test.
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
  /** Only Anthropic's format says whether a tool failed. */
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

/** How one API spells requests and replies. Each method but `read` returns the text to send. */
export interface WireFormat {
  api: Api;
  path: string;
  /** Whether `start` already tells the client the input tokens, so that an aborted reply still counts them. */
  reportsInputFirst: boolean;
  read(body: Json): Conversation;
  start(answer: Answer): string;
  open(block: Block, index: number, answer: Answer): string;
  delta(block: Block, index: number, piece: string, answer: Answer): string;
  close(block: Block, index: number, answer: Answer): string;
  end(answer: Answer): string;
  error(status: number, message: string): string;
}

export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

/** All three APIs take either a string or a list of parts, of which some have text. */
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
