import { hash } from "node:crypto";
import type { Json, Usage } from "./apis/wire.ts";

export type MeterMode = "cache" | "no-cache";

export interface Reading {
  usage: Omit<Usage, "output">;
  /** Call when the reply begins. Only then can other requests read what this one wrote. */
  publish(): void;
}

/** A request up to and including one of its blocks. */
interface Prefix {
  key: string;
  tokens: number;
  isMarked: boolean;
}

const SMALLEST_ENTRY = 1024;
const LOOK_BACK_BLOCKS = 20;

export const tokensIn = (bytes: number) => Math.ceil(bytes / 4);

/** A model of Anthropic's prompt cache, whose entries never expire. It prices a request's input as it arrives. */
export function createMeter(mode: MeterMode): (body: Json) => Reading {
  const entries = new Set<string>();
  return (body) => {
    const prefixes = prefixesOf(body);
    const marks = prefixes.filter(({ isMarked, tokens }) => mode === "cache" && isMarked && tokens >= SMALLEST_ENTRY);
    const inReach = marks.flatMap((mark) => {
      const index = prefixes.indexOf(mark);
      return prefixes.slice(Math.max(0, index - LOOK_BACK_BLOCKS), index + 1);
    });
    const cacheRead = Math.max(0, ...inReach.filter(({ key }) => entries.has(key)).map(({ tokens }) => tokens));
    const cached = marks.at(-1)?.tokens ?? 0;
    const total = prefixes.at(-1)?.tokens ?? 0;
    return {
      usage: { input: total - cached, cacheRead, cacheWrite: cached - cacheRead },
      publish() {
        for (const { key } of marks) entries.add(key);
      },
    };
  };
}

function prefixesOf(body: Json): Prefix[] {
  let key = JSON.stringify([body.model, body.thinking, body.output_config?.effort]);
  let bytes = 0;
  return blocksOf(body).map(({ place, block }) => {
    const text = JSON.stringify(plain(block));
    // Each key builds on the last, so every byte is hashed once.
    key = hash("sha256", `${key} ${place} ${text}`);
    bytes += Buffer.byteLength(text);
    return { key, tokens: tokensIn(bytes), isMarked: isMarked(block) };
  });
}

function blocksOf({ tools, system, messages }: Json): { place: string; block: Json }[] {
  const placed = (place: string, content: Json) => listOf(content).map((block) => ({ place, block }));
  return [
    ...placed("tools", tools),
    ...placed("prompt", system),
    // A change of effort in mid-conversation is a message without content.
    ...messages.flatMap(({ role, content, output_config }: Json) => [
      ...placed(role, output_config && [output_config]),
      ...placed(role, content),
    ]),
  ];
}

function listOf(content: Json): Json[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

function isMarked(block: Json): boolean {
  return Boolean(block.cache_control) || (block.type === "tool_result" && listOf(block.content).some(isMarked));
}

/** One spelling of a block, without its mark. Arguments and schemas are data, and stay as they are. */
function plain({ cache_control: _mark, ...block }: Json): object {
  if (block.type === "tool_result") block.content = listOf(block.content).map(plain);
  const names = Object.keys(block).sort();
  return Object.fromEntries(names.map((name) => [name, block[name]]));
}
