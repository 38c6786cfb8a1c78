const ANSWER_NOW =
  "Stop exploring, call no more tools, and give your final answer now from the evidence you have. Say what is unfinished.";
export const DEADLINE_WARNING = `Your deadline is close. ${ANSWER_NOW}`;
export const COST_WARNING = `Your spending limit is close. ${ANSWER_NOW}`;
export const isWarning = (text: string): boolean => text === DEADLINE_WARNING || text === COST_WARNING;

/** How long an aborted child has to settle, which is when its last usage and text arrive. */
export const ABORT_GRACE_MS = 1500;

export const STARTUP_LIMIT_MS = 60_000;

/** A fifth of the time is kept for the answer, 30 seconds at most. */
export const answerTime = (deadlineMs: number): number => Math.min(30_000, deadlineMs / 5);

/** A turn's own time. It ignores the wall clock, and stands still while a person is being asked something. */
export class TurnClock {
  #before = 0;
  /** Absent while paused. */
  #since: number | undefined = performance.now();
  #onChange = (): void => {};

  get elapsed(): number {
    return this.#before + (this.#since === undefined ? 0 : performance.now() - this.#since);
  }

  set isPaused(isPaused: boolean) {
    this.#before = this.elapsed;
    this.#since = isPaused ? undefined : performance.now();
    this.#onChange();
  }

  get isPaused(): boolean {
    return this.#since === undefined;
  }

  /** Whether the clock reached `ms` before `work` ended. It leaves no timer behind. */
  reaches(ms: number, work: Promise<unknown>): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    return new Promise<boolean>((resolve) => {
      this.#onChange = () => {
        clearTimeout(timer);
        if (!this.isPaused) timer = setTimeout(resolve, Math.max(0, ms - this.elapsed), true);
      };
      this.#onChange();
      void work.then(() => resolve(false));
    }).finally(() => {
      this.#onChange = () => {};
      clearTimeout(timer);
    });
  }
}
