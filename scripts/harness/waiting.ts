import { setTimeout as sleep } from "node:timers/promises";

/** Rejects, naming `what`, if `work` takes longer than `seconds`. */
export function bounded<Result>(what: string, seconds: number, work: Promise<Result>): Promise<Result> {
  const { promise, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(() => reject(new Error(`${what} did not end within ${seconds} s`)), seconds * 1000);
  return Promise.race([work, promise]).finally(() => clearTimeout(timer));
}

/** Whether `isSo` came true within `seconds`. It is for what sends no event, such as a grandchild's exit. */
export async function eventually(seconds: number, isSo: () => unknown): Promise<boolean> {
  const end = performance.now() + seconds * 1000;
  while (!(await isSo())) {
    if (performance.now() > end) return false;
    await sleep(25);
  }
  return true;
}
