import type { AgentMessage } from "@earendil-works/pi-agent-core";

/** A `context` hook swaps a piece of a text, adds a message, or drops or summarises some. */
export type Effect = "hides" | "adds" | "prunes";

/** What is kept of a message to compare it later, since a hook may change it in place. */
export interface Sketch {
  role: string;
  key: string;
  text: string;
}

/** More than markers such as `[REDACTED]` change a text's length by, and less than a summary does. */
const MARKER_CHARACTERS = 512;
/** A text that still begins or ends with this much of the original was not replaced whole. */
const EDGE_CHARACTERS = 4;

export function sketchOf(message: AgentMessage): Sketch {
  const { role, timestamp } = message;
  const content = "content" in message ? message.content : "";
  const texts = Array.isArray(content) ? content.map((block) => (block.type === "text" ? block.text : "")) : [content];
  return { role, key: `${role} ${timestamp} ${role === "toolResult" ? message.toolCallId : ""}`, text: texts.join("") };
}

/** For each message that a hook gave back, the one that it was given. A hook may build each message anew. */
export function originalsOf(before: Sketch[], after: Sketch[]): (Sketch | undefined)[] {
  if (after.length === before.length && after.every(({ role }, index) => role === before[index]?.role)) return before;
  const byKey = new Map(before.map((sketch) => [sketch.key, sketch]));
  return after.map(({ key }) => byKey.get(key));
}

function effectOn(before: string | undefined, after: string): Effect | undefined {
  if (before === undefined) return "adds";
  if (after.length > before.length + MARKER_CHARACTERS) return "prunes";
  if (after.includes(before) || after.length < before.length - MARKER_CHARACTERS) return undefined;
  const [start, end] = [before.slice(0, EDGE_CHARACTERS), before.slice(-EDGE_CHARACTERS)];
  return after.startsWith(start) || after.endsWith(end) ? "hides" : undefined;
}

export function effectsOf(before: Sketch[], after: Sketch[]): Effect[] {
  const originals = originalsOf(before, after);
  if (originals.filter(Boolean).length < before.length) return ["prunes"];
  return after.flatMap(({ text }, index) => effectOn(originals[index]?.text, text) ?? []);
}
