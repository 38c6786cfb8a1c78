import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { type ProcessRow, processTable } from "./process-table.ts";

export interface LiveProcess {
  pid: number;
  /** Pi overwrites its arguments with its title, so on Node every Pi that has started up is just `pi`. */
  command: string;
}

/**
 * The processes that carry one of the marks, were adopted or were seen here before, and their descendants.
 * A mark outlasts the parent and the process group, but on macOS a new title such as Pi's can hide it.
 */
export class ProcessFamily {
  readonly #marks: string[];
  readonly #adopted = new Set<number | undefined>();
  /** Start times by pid. */
  #seen = new Map<number, string>();

  constructor(marks: string[]) {
    this.#marks = marks;
  }

  adopt(child: ChildProcess) {
    this.#adopted.add(child.pid);
    // Until then its pid cannot pass to a stranger.
    child.once("exit", () => this.#adopted.delete(child.pid));
  }

  live(): LiveProcess[] {
    const all = processTable();
    const found = new Set(all.filter((row) => this.#isMember(row)));
    // A Set's iterator also visits what is added on the way.
    for (const { pid } of found) {
      for (const child of all) if (child.parent === pid) found.add(child);
    }
    this.#seen = new Map([...found].map(({ pid, started }) => [pid, started]));
    return [...found].map(({ pid, command }) => ({ pid, command }));
  }

  async killAll() {
    // One may start another between the listing and the signal, and there is no event for a stranger's exit.
    for (let live = this.live(); live.length > 0; live = this.live()) {
      for (const { pid } of live) {
        try {
          process.kill(pid, "SIGKILL");
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
        }
      }
      await sleep(5);
    }
  }

  #isMember({ pid, started, has }: ProcessRow): boolean {
    return this.#adopted.has(pid) || this.#seen.get(pid) === started || this.#marks.some(has);
  }
}
