import { appendFileSync, existsSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { type Static, Type } from "typebox";
import { readJsonFile, writeJsonFile } from "../storage/json-file.ts";
import { unlandedMarker } from "../storage/paths.ts";
import { statsOf } from "./files.ts";

/** The earlier child's copy that this one began with, and a snapshot of it then, if it held unlanded work. */
const Heritage = Type.Object({ copy: Type.String(), snapshot: Type.Optional(Type.String()), at: Type.Number() });
type Heritage = Static<typeof Heritage>;

/** What is known of a private copy beyond its files. It is kept beside the copy, which comes and goes. */
export class CopyNotes {
  readonly #marker: string;
  readonly #heritageFile: string;

  constructor(copy: string) {
    this.#marker = unlandedMarker(copy);
    this.#heritageFile = `${copy}.heritage`;
  }

  /** When it last began or ended a turn. Undefined once its work has landed. */
  get markedAt(): number | undefined {
    return statsOf(this.#marker)?.mtimeMs;
  }

  /** Git does not see an edit to an ignored file, so the marker holds each path that the child wrote. */
  get written(): string[] {
    const text = existsSync(this.#marker) ? readFileSync(this.#marker, "utf8") : "";
    return [...new Set(text.split("\0"))].filter(Boolean);
  }

  get heritage(): Heritage | undefined {
    return readJsonFile(this.#heritageFile, Heritage);
  }

  set heritage(heritage: Heritage) {
    writeJsonFile(this.#heritageFile, heritage);
  }

  /** From now on the copy is listed, and is never removed. */
  mark(written: string[] = []): void {
    appendFileSync(this.#marker, written.map((path) => `${path}\0`).join(""), { mode: 0o600 });
    utimesSync(this.#marker, new Date(), new Date());
  }

  unmark(): void {
    rmSync(this.#marker, { force: true });
  }
}
