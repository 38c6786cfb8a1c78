import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { Type } from "typebox";
import type { Receipt } from "../changes/apply.ts";
import { Span } from "../contract/result.ts";
import { readJsonFile, writeJsonFile } from "../storage/json-file.ts";

/** A turn's changes to the person's tree that its result may not hold: it was cut off, or landed from a copy. */
export const readAddendum = (turnFolder: string): Span[] => readJsonFile(`${turnFolder}.json`, Type.Array(Span)) ?? [];

export function writeAddendum(turnFolder: string, spans: Span[]): void {
  mkdirSync(dirname(turnFolder), { recursive: true, mode: 0o700 });
  writeJsonFile(`${turnFolder}.json`, spans);
}

/** For a change that is about to be applied. */
export function draftAddendum(turnFolder: string, span: Span): Receipt {
  writeAddendum(`${turnFolder}-draft`, [...readAddendum(turnFolder), span]);
  return { draft: `${turnFolder}-draft.json`, file: `${turnFolder}.json` };
}
