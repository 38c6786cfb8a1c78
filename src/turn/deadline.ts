import type { Backstop } from "./child.ts";

const ANSWER_NOW =
  "Stop exploring, call no more tools, and give your final answer now from the evidence you have. Say what is unfinished.";
export const DEADLINE_WARNING = `Your deadline is close. ${ANSWER_NOW}`;
export const COST_WARNING = `Your spending limit is close. ${ANSWER_NOW}`;
export const isWarning = (text: string): boolean => text === DEADLINE_WARNING || text === COST_WARNING;

/** How long an aborted child has to settle, which is when its last usage and text arrive. */
export const ABORT_GRACE_MS = 1500;

export const STARTUP_LIMIT_MS = 60_000;

/** A timer that is this late was not held up by work: the machine slept, or we were suspended. */
const LATE_MS = 5000;

/** A turn's own time. It ignores the wall clock, and stands still while a person is being asked something. */
export class Deadline {
  readonly #backstop: Backstop | undefined;
  #limitMs: number;
  #spentMs = 0;
  /** Absent while paused. */
  #runningSince: number | undefined = performance.now();
  #resetTimer: (() => void) | undefined;

  constructor(seconds: number, backstop: Backstop | undefined) {
    this.#backstop = backstop;
    this.#limitMs = seconds * 1000;
    this.#armBackstop();
  }

  setPaused(isPaused: boolean): void {
    this.#spentMs = this.#elapsedMs;
    this.#runningSince = isPaused ? undefined : performance.now();
    this.#armBackstop();
    this.#resetTimer?.();
  }

  /** Whether it passes before the turn has `ended`. A fifth of the time is kept for the answer, 30 seconds at most. */
  async passes(ended: Promise<unknown>, warn: () => void): Promise<boolean> {
    const answerMs = Math.min(30_000, this.#limitMs / 5);
    if (!(await this.#reaches(this.#limitMs - answerMs, ended))) return false;
    // A child that has slept through its time to answer gets it again. One that worked on has met the backstop.
    while (!this.#backstop?.hasFired()) {
      warn();
      this.#limitMs = this.#elapsedMs + answerMs;
      this.#armBackstop();
      if (!(await this.#reaches(this.#limitMs, ended))) return false;
      if (this.#elapsedMs < this.#limitMs + LATE_MS) break;
    }
    return true;
  }

  get #elapsedMs(): number {
    return this.#spentMs + (this.#runningSince === undefined ? 0 : performance.now() - this.#runningSince);
  }

  #armBackstop(): void {
    const leftMs = this.#limitMs - this.#elapsedMs;
    this.#backstop?.arm(this.#runningSince === undefined ? undefined : leftMs + 2 * ABORT_GRACE_MS);
  }

  /** Whether the time reached `ms` before the turn `ended`. It leaves no timer behind. */
  async #reaches(ms: number, ended: Promise<unknown>): Promise<boolean> {
    const reached = Promise.withResolvers<boolean>();
    let timer: NodeJS.Timeout | undefined;
    this.#resetTimer = () => {
      clearTimeout(timer);
      if (this.#runningSince !== undefined)
        timer = setTimeout(reached.resolve, Math.max(0, ms - this.#elapsedMs), true);
    };
    this.#resetTimer();
    const isReached = await Promise.race([reached.promise, ended.then(() => false)]);
    this.#resetTimer = undefined;
    clearTimeout(timer);
    return isReached;
  }
}
