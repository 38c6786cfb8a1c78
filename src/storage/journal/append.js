// Plain JavaScript, because a pane's launcher runs it in bare Node.
import { appendFileSync, closeSync, fstatSync, openSync, readSync } from "node:fs";

/**
 * Appends one record with one write. After a torn line it starts a new one, so that only the torn record is lost.
 * @param {string} file
 * @param {import("./records.ts").JournalRecord} record
 */
export function appendRecord(file, record) {
  const descriptor = openSync(file, "a+", 0o600);
  try {
    const { size } = fstatSync(descriptor);
    const last = Buffer.from("\n");
    if (size > 0) readSync(descriptor, last, 0, 1, size - 1);
    appendFileSync(descriptor, `${last.toString() === "\n" ? "" : "\n"}${JSON.stringify(record)}\n`);
  } finally {
    closeSync(descriptor);
  }
}
