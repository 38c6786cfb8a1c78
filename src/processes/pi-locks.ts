import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { attempt } from "./timing.ts";

const LOCKED_FILES = ["auth.json", "mcp-auth.json", "models-store.json", "settings.json", "trust.json"];

/** Pi holds a lock for up to 15 s while it refreshes a token, which is lost if the process dies first. */
export const REFRESH_MS = 16_000;
const HALTING_MS = 5;
const RUNNING_MS = 50;

/** Where a Pi may hold a lock. One that is left behind makes every other Pi wait, or start without its settings. */
export function piLocks(agentDir: string, cwd: string): string[] {
  const files = new Set([...LOCKED_FILES.map((name) => join(agentDir, name)), join(cwd, ".pi", "settings.json")]);
  // Some are locked under the name that a link leads to.
  for (const file of [...files].filter(existsSync)) attempt(() => files.add(realpathSync(file)));
  return [...files].map((file) => `${file}.lock`);
}

interface Target {
  isRunning(): boolean;
  signal(name: NodeJS.Signals): void;
}

/**
 * Halts a Pi at a moment when nobody holds one of `locks`, so that it can be killed. After `patienceMs` any moment will do.
 * SIGTERM is no substitute: a Pi that is still starting dies of it at once, and leaves a lock that it has just taken.
 */
export async function haltBetweenLocks(pi: Target, locks: readonly string[], patienceMs: number): Promise<void> {
  const canHalt = process.platform !== "win32";
  const end = performance.now() + patienceMs;
  while (pi.isRunning()) {
    if (canHalt) pi.signal("SIGSTOP");
    await pause(HALTING_MS);
    if (!locks.some(existsSync) || performance.now() > end) return;
    if (canHalt) pi.signal("SIGCONT");
    await pause(RUNNING_MS);
  }
}
