import type { ToolCall } from "../turn/child.ts";
import { fileNamed, filesNamedBy, isEditing, statsOf, versionOf } from "./files.ts";

/** What one model has seen of the files, so that it does not write a whole file over someone else's newer change. */
export class Sightings {
  readonly #cwd: string;
  readonly #since: number;
  readonly #versions = new Map<string, string>();
  /** For each call under way, what the model will have seen when it ends. */
  readonly #onEnd = new Map<string, (failed: boolean) => void>();

  /** The model may be relying on what any file held at `since`. */
  constructor(cwd: string, since: number) {
    this.#cwd = cwd;
    this.#since = since;
  }

  /** For a child that goes on from this one's conversation. */
  copy(): Sightings {
    const copy = new Sightings(this.#cwd, this.#since);
    for (const [file, version] of this.#versions) copy.#versions.set(file, version);
    return copy;
  }

  refusal({ name, input }: ToolCall): string | undefined {
    if (name === "write" && !this.#knows(fileNamed(input.path, this.#cwd)))
      return `${input.path} has changed since you last saw it. Read it again with read, and keep that change in what you write.`;
  }

  begin(call: ToolCall): void {
    if (call.name === "read") {
      // The version before the read is taken, since a later one may hold more than was read.
      const file = fileNamed(call.input.path, this.#cwd);
      const version = versionOf(statsOf(file));
      this.#onEnd.set(call.id, (failed) => {
        if (!failed) this.#versions.set(file, version);
      });
    } else if (isEditing(call)) {
      // An edit does not show the rest of the file, so a file that was unknown stays so.
      const known = filesNamedBy(call, this.#cwd).filter((file) => this.#knows(file));
      this.#onEnd.set(call.id, (failed) => {
        for (const file of failed ? [] : known) this.#versions.set(file, versionOf(statsOf(file)));
      });
    }
  }

  end(callId: string, failed: boolean): void {
    this.#onEnd.get(callId)?.(failed);
    this.#onEnd.delete(callId);
  }

  #knows(file: string): boolean {
    const stats = statsOf(file);
    const seen = this.#versions.get(file);
    if (!stats) return true;
    return seen === undefined ? stats.mtimeMs <= this.#since : seen === versionOf(stats);
  }
}
