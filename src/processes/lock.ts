import { randomUUID } from "node:crypto";
import { type FSWatcher, mkdirSync, readdirSync, readFileSync, rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { livenessOf, stampOf } from "./liveness.js";

export interface Lock {
  release(): void;
}

/** The stamp is in the name, so a claim is valid from the instant it exists, even if its writer dies right then. */
const CLAIM = /^claim\+(\d+)\+([\w-]*)\+[\w-]+$/;
const TIE_BREAKS = 8;
/** A holder that dies changes no file, so only polling notices it. */
const POLL_MS = 500;

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
}

function rivalIn(folder: string, ownClaim?: string): string | undefined {
  for (const name of unlessMissing(() => readdirSync(folder)) ?? []) {
    const [, pid, started = ""] = CLAIM.exec(name) ?? [];
    if (!pid || name === ownClaim) continue;
    const path = join(folder, name);
    if (livenessOf({ pid: Number(pid), started }) === "dead") rmSync(path, { force: true });
    const holder = unlessMissing(() => readFileSync(path, "utf8"));
    if (holder !== undefined) return holder || `process ${pid}`;
  }
}

export const lockHolder = (folder: string): string | undefined => rivalIn(folder);

/** Claims first and looks second, so of two contenders at least one sees the other and steps back. */
export function tryLock(folder: string, holder: string): Lock | { heldBy: string } {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const claim = ["claim", process.pid, stampOf(process.pid).started, randomUUID()].join("+");
  const release = (): void => rmSync(join(folder, claim), { force: true });
  for (let tie = 0; ; tie++) {
    // Writing nothing while the lock is held keeps waiters from waking each other.
    const heldBy = rivalIn(folder);
    if (heldBy) return { heldBy };
    let rival: string | undefined;
    try {
      writeFileSync(join(folder, claim), holder, { mode: 0o600 });
      rival = rivalIn(folder, claim);
    } catch (error) {
      release();
      throw error;
    }
    if (!rival) return { release };
    release();
    if (tie === TIE_BREAKS) return { heldBy: rival };
    // Both may have stepped back. A random pause lets one go first.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * 10);
  }
}

export async function acquireLock(folder: string, holder: string, signal: AbortSignal): Promise<Lock> {
  let changed = Promise.withResolvers<void>();
  const wake = (): void => changed.resolve();
  const poll = setInterval(wake, POLL_MS);
  signal.addEventListener("abort", wake);
  let watcher: FSWatcher | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    watcher = watch(folder, wake).on("error", wake);
  } catch {
    // The poll stands in for a watch that the system refuses, and tryLock reports a bad folder.
  }
  try {
    for (;;) {
      signal.throwIfAborted();
      const attempt = tryLock(folder, holder);
      if ("release" in attempt) return attempt;
      await changed.promise;
      changed = Promise.withResolvers();
    }
  } finally {
    clearInterval(poll);
    watcher?.close();
    signal.removeEventListener("abort", wake);
  }
}
