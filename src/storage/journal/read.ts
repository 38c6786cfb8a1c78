import { closeSync, openSync, readSync } from "node:fs";
import { Compile } from "typebox/compile";
import { lineSplitter } from "../../text/lines.ts";
import { JournalRecord } from "./records.ts";

const CHUNK_BYTES = 256 * 1024;
const validator = Compile(JournalRecord);

function parse(line: Buffer): JournalRecord | undefined {
  try {
    // A power cut can leave NULs where data was to go, and the next record follows them.
    const record: unknown = JSON.parse(line.toString("utf8", line.lastIndexOf(0) + 1));
    return validator.Check(record) ? record : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Reads the whole lines between two byte offsets, in file order, and returns the offset after the last.
 * A bad line comes as `undefined`. A torn last line is left for next time.
 */
export function readJournal(
  file: string,
  from: number,
  to: number,
  onLine: (record: JournalRecord | undefined, start: number, end: number) => void,
): number {
  let cursor = from;
  const take = lineSplitter(Number.POSITIVE_INFINITY, (line) => {
    const start = cursor;
    cursor += line.length + 1;
    if (line.length > 0) onLine(parse(line), start, cursor);
  });
  const descriptor = openSync(file, "r");
  try {
    for (let position = from, size = 1; position < to && size > 0; position += size) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, to - position));
      size = readSync(descriptor, chunk, 0, chunk.length, position);
      take(chunk.subarray(0, size));
    }
  } finally {
    closeSync(descriptor);
  }
  return cursor;
}
