import { readFileSync } from "node:fs";
import type { Static, TSchema } from "typebox";
import { Check } from "typebox/value";
import { writeWholeSync } from "./whole-file.ts";

/** Undefined when the file is missing, torn or of another shape. */
export function readJsonFile<Schema extends TSchema>(file: string, schema: Schema): Static<Schema> | undefined {
  try {
    const value: unknown = JSON.parse(readFileSync(file, "utf8"));
    return Check(schema, value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function writeJsonFile(file: string, value: object, { fsync = true } = {}): void {
  writeWholeSync(file, JSON.stringify(value), { mode: 0o600, fsync });
}
