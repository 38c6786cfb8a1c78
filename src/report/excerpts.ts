import { messageOf, oneLine } from "../text/plain.ts";
import { quoteWithin, type Room } from "../text/quote.ts";

/** Saves text privately and returns its path. May throw. */
export type SaveText = (text: string) => string;

function wherePut(whole: string, saveText: SaveText): string {
  try {
    return `Cut. The whole text is in ${oneLine(saveText(whole), 1000)}`;
  } catch (error) {
    return `Cut, and the whole text could not be saved: ${oneLine(messageOf(error))}`;
  }
}

/** Shows as much of each text as its even share of the room holds. */
export function excerpts(texts: string[], room: Room, saveText: SaveText): string[] {
  const whole = texts.join("\n\n");
  const together = quoteWithin(whole, room);
  if (!together.cut) return [together.quoted];
  const share = { bytes: Math.floor(room.bytes / texts.length) - 1, lines: Math.floor(room.lines / texts.length) };
  return [...texts.map((text) => quoteWithin(text, share).quoted), wherePut(whole, saveText)];
}
