import { createHash } from "node:crypto";
import { appendFileSync, mkdirSync, readFileSync, statSync, truncateSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { StoredPrefix } from "../../contract/identity.ts";
import { attempt } from "../../processes/timing.ts";
import { lineSplitter } from "../../text/lines.ts";

type Range = StoredPrefix["ranges"][number];

const digestOf = (line: Buffer | string): string => createHash("sha256").update(line).digest("base64");
const sizeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0;

/** The messages that a master's forks inherit, one a line, each stored once however many forks share it. */
export class PrefixStore {
  readonly #file: string;
  readonly #places = new Map<string, Range>();
  /** The file's size when we last wrote. Any other means that it has to be read again. */
  #size = 0;

  constructor(file: string) {
    this.#file = file;
  }

  /** The last message is the filler turn, which differs each time. If this throws, the file is as it was. */
  save(inherited: readonly AgentMessage[]): StoredPrefix {
    if (sizeOf(this.#file) !== this.#size) this.#index();
    const added = new Map<string, Range>();
    // The line feed ends whatever a crash may have left.
    const chunks = [Buffer.from("\n")];
    const ranges: Range[] = [];
    const whole = createHash("sha256");
    let end = this.#size + 1;
    for (const message of inherited.slice(0, -1)) {
      const line = JSON.stringify(message);
      const digest = digestOf(line);
      let place = this.#places.get(digest) ?? added.get(digest);
      if (!place) {
        const bytes = Buffer.from(`${line}\n`);
        place = [end, bytes.length];
        end += bytes.length;
        added.set(digest, place);
        chunks.push(bytes);
      }
      whole.update(digest);
      extend(ranges, place);
    }
    this.#append(Buffer.concat(chunks));
    for (const [digest, place] of added) this.#places.set(digest, place);
    return { ranges, sha256: whole.digest("hex"), handover: inherited.at(-1) ?? {} };
  }

  #append(bytes: Buffer): void {
    mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
    try {
      appendFileSync(this.#file, bytes, { mode: 0o600 });
      this.#size += bytes.length;
    } catch (error) {
      // On a full disk, the master's own session needs the room.
      attempt(() => truncateSync(this.#file, this.#size));
      throw error;
    }
  }

  #index(): void {
    const bytes = sizeOf(this.#file) > 0 ? readFileSync(this.#file) : Buffer.alloc(0);
    let start = 0;
    this.#places.clear();
    lineSplitter(Number.POSITIVE_INFINITY, (line) => {
      this.#places.set(digestOf(line), [start, line.length + 1]);
      start += line.length + 1;
    })(bytes);
    this.#size = bytes.length;
  }
}

/** Joins a line to the run before it, also across the blank line with which each save begins. */
function extend(ranges: Range[], [start, length]: Range): void {
  const last = ranges.at(-1);
  const gap = last ? start - (last[0] + last[1]) : -1;
  if (last && (gap === 0 || gap === 1)) last[1] += gap + length;
  else ranges.push([start, length]);
}

/** Undefined when the file has gone or has been changed. */
export function loadPrefix(file: string, { ranges, sha256, handover }: StoredPrefix): AgentMessage[] | undefined {
  try {
    const bytes = readFileSync(file);
    const lines = ranges.flatMap(([start, length]) => bytes.toString("utf8", start, start + length).split("\n"));
    const messages = lines.filter(Boolean);
    if (createHash("sha256").update(messages.map(digestOf).join("")).digest("hex") !== sha256) return undefined;
    // It is kept for as long as it is used.
    attempt(() => utimesSync(file, new Date(), new Date()));
    return [...messages.map((line) => JSON.parse(line)), handover];
  } catch {
    return undefined;
  }
}
