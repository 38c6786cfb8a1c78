import { readFileSync, statSync } from "node:fs";
import { messageOf } from "../text/plain.ts";

const NOT_UTF8 = "it is not UTF-8 text (it may be UTF-16 or Windows-1252): save it as UTF-8";

/** What went wrong with a file, without the call and the path that Node appends. */
export const fileFault = (error: unknown): string => messageOf(error).replace(/, \w+ '.*/s, "");

/** Reads a file that a person wrote. The caller names the file in any error. */
export function readTextFile(path: string, maxBytes: number): string {
  try {
    // Opening a named pipe would block, so look first.
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > maxBytes) throw new Error(`it is ${stats.size} bytes; the limit is ${maxBytes}`);
    const bytes = readFileSync(path);
    // ASCII saved as UTF-16 with no byte-order mark is valid UTF-8, but for its NULs.
    if (bytes.includes(0)) throw new Error(NOT_UTF8);
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    throw new Error(Object(error).code === "ERR_ENCODING_INVALID_ENCODED_DATA" ? NOT_UTF8 : fileFault(error));
  }
}
