import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { Type } from "typebox";
import { Span } from "../contract/result.ts";
import { readJsonFile, writeJsonFile } from "../storage/json-file.ts";

/** A turn's changes to the person's tree that its result could not hold: it was cut off, or applied by hand. */
export const readAddendum = (turnFolder: string): Span[] => readJsonFile(`${turnFolder}.json`, Type.Array(Span)) ?? [];

export function writeAddendum(turnFolder: string, spans: Span[]): void {
  mkdirSync(dirname(turnFolder), { recursive: true, mode: 0o700 });
  writeJsonFile(`${turnFolder}.json`, spans);
}
