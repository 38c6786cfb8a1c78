import { watch } from "node:fs";

const POLL_MS = 1000;

/** Calls back when the folder changes, and every second in any case: watches miss events, and a death changes no file. */
export function watchFolder(folder: string, until: AbortSignal, onChange: () => void): void {
  if (until.aborted) return;
  const poll = setInterval(onChange, POLL_MS).unref();
  until.addEventListener("abort", () => clearInterval(poll), { once: true });
  try {
    watch(folder, { signal: until, persistent: false }, onChange).on("error", () => {});
  } catch {
    // The system has no watches left, and the poll stands in.
  }
}
