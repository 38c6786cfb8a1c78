import { watch } from "node:fs";
import { attempt } from "./timing.ts";

const POLL_MS = 500;

/**
 * Calls back when the folder changes, and twice a second in any case: watches miss events, and a death changes no file.
 * Unless someone waits on it, it does not keep the process alive.
 */
export function watchFolder(folder: string, until: AbortSignal, onChange: () => unknown, isAwaited = false): void {
  if (until.aborted) return;
  const notify = (): void => attempt(onChange);
  const poll = setInterval(notify, POLL_MS);
  if (!isAwaited) poll.unref();
  until.addEventListener("abort", () => clearInterval(poll), { once: true });
  // Where the system has no watches left, the poll stands in.
  attempt(() => watch(folder, { signal: until, persistent: false }, notify).on("error", () => {}));
}
