import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ChildSession } from "../contract/identity.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { startLifeline } from "../processes/lifeline.ts";
import { backdate, createSessionFile, sessionFolderOf, timeBehind } from "../storage/sessions/session-file.ts";

/** A child's private folder and its session file, and the lifeline that tidies both whatever becomes of the master. */
export class Scratch {
  readonly folder = mkdtempSync(join(tmpdir(), "pi-dede-"));
  readonly session: ChildSession;
  readonly sessionTimeMs: number;
  readonly #isNew: boolean;
  /** Its name tells the lifeline whether to remove the session or to backdate it. */
  #marker: string;
  #lifeline: { cut(): Promise<void> } | undefined;

  constructor(master: Master, { source }: Launch) {
    this.#isNew = source.kind !== "existing";
    this.#marker = join(this.folder, this.#isNew ? "unused-session" : "used-session");
    try {
      this.sessionTimeMs = timeBehind(master);
      this.session =
        source.kind === "existing"
          ? source.session
          : createSessionFile(master, sessionFolderOf(master), source.kind === "fork" ? source.point : undefined);
      writeFileSync(this.#marker, this.session.file);
      for (const file of [this.session.file, this.#marker]) backdate(file, this.sessionTimeMs);
    } catch (error) {
      rmSync(this.folder, { recursive: true, force: true });
      throw error;
    }
  }

  /** `pid` is 0 for a child inside this process. */
  guard(pid: number): void {
    this.#lifeline = startLifeline(this.folder, pid);
  }

  keepSession(): void {
    this.#mark("used-session");
  }

  /** Call once the child has gone. */
  async clear(how: "keep" | "discard"): Promise<void> {
    if (how === "discard" && this.#isNew) this.#mark("unused-session");
    await (this.#lifeline ?? startLifeline(this.folder, 0)).cut();
  }

  #mark(name: string): void {
    try {
      renameSync(this.#marker, join(this.folder, name));
      this.#marker = join(this.folder, name);
    } catch {
      // Something has emptied the temporary folder, and with no marker the session is left alone.
    }
  }
}
