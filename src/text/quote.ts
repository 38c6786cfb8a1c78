import { headBytes, plainText } from "./plain.ts";

export interface Room {
  bytes: number;
  lines: number;
}

export const sizeOf = (text: string): Room => ({ bytes: Buffer.byteLength(text), lines: text.split("\n").length });

/** Quotes every line, so that nothing in the text can pass for one of our headings. It costs only the room given. */
export function quoteWithin(text: string, room: Room): { quoted: string; cut: boolean } {
  // Escapes shrink when cleaned, so more than the room is read.
  const head = text.slice(0, Math.max(0, room.bytes) * 8);
  const lines = plainText(head)
    // Some readers break lines at these two as well.
    .replace(/[\u2028\u2029](?=\s*#)/g, "\n")
    .split("\n");
  const whole = lines
    .slice(0, Math.max(0, room.lines))
    .map((line) => (line === "" ? ">" : `> ${line}`))
    .join("\n");
  const quoted = headBytes(whole, room.bytes).replace(/\n$/, "");
  return { quoted, cut: head !== text || lines.length > room.lines || quoted !== whole };
}
