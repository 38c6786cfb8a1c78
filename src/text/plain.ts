import { stripVTControlCharacters } from "node:util";

/** The longest start of `text` that fits in `bytes` of UTF-8, ending on a whole character. */
export function headBytes(text: string, bytes: number): string {
  if (text.length * 3 <= bytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(Math.max(0, bytes))).read);
}

/** Drops whatever a terminal would act on. Line feeds and tabs stay. */
export function plainText(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, "\n")
    .replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");
}

/** Plain text on one line of at most `bytes`. */
export function oneLine(text: string, bytes = 200): string {
  const start = text.trimStart();
  const head = start.slice(0, bytes * 8);
  const line = plainText(head).replace(/\s+/g, " ").trim();
  return head === start && Buffer.byteLength(line) <= bytes ? line : `${headBytes(line, bytes - 3)}…`;
}

export const counted = (count: number, one: string, many = `${one}s`): string => `${count} ${count === 1 ? one : many}`;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** One word for a POSIX shell, whatever it holds. */
export const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
