export const DEADLINE_WARNING =
  "Your deadline is close. Stop exploring, call no more tools, and give your final answer now from the evidence you have. Say what is unfinished.";

/** How long an aborted child has to settle, which is when its last usage and text arrive. */
export const ABORT_GRACE_MS = 1500;

export const STARTUP_LIMIT_MS = 60_000;

/** A fifth of the time is kept for the answer, 30 seconds at most, and the first five seconds are left alone. */
export function warningTime(deadlineMs: number): number {
  return Math.max(5000, deadlineMs - Math.min(30_000, deadlineMs / 5));
}

/** Whether `work` ended, either way, within `ms`. It leaves no timer behind. */
export function within(ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    const finish = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(finish, finish);
  });
}
