import { createHash } from "node:crypto";
import type { Pin } from "../../contract/identity.ts";

type Digest = NonNullable<Pin["digest"]>;

/** Adapters move the cache marker to the newest message, and wrap plain text in a block in order to carry it. */
function withoutCacheMarks(key: string, value: unknown): unknown {
  if (key === "cache_control") return undefined;
  const [only, second] = key === "content" && Array.isArray(value) ? value : [];
  return only?.type === "text" && second === undefined ? only.text : value;
}

/**
 * Fingerprints the prompt, the tools and the first `items` messages of a provider payload.
 * Undefined when the payload is not in the Anthropic or OpenAI shape.
 */
export function digestOf(payload: unknown, items?: number): Digest | undefined {
  const { model, system, instructions, system_instruction, tools, messages, input } = (payload ?? {}) as Record<
    string,
    unknown
  >;
  const list = messages ?? input;
  if (typeof model !== "string" || !Array.isArray(list)) return undefined;
  const prefix = list.slice(0, items);
  const hash = createHash("sha256");
  for (const part of [{ model, system, instructions, system_instruction, tools }, ...prefix])
    hash.update(JSON.stringify(part, withoutCacheMarks));
  return { items: prefix.length, sha256: hash.digest("hex") };
}
