import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { livenessOf, stampOf } from "./liveness.js";
import { attempt, unlessAborted } from "./timing.ts";
import { watchFolder } from "./watch.ts";

export interface Lock {
  release(): void;
}

export interface Holder {
  name: string;
  /** Nobody waits for it, so it has no reason to hurry. */
  isDetached?: boolean;
}

/** The stamp is in the name, so a file is valid from the instant it exists, even if its writer dies right then. */
const ENTRY = /^(claim|wait)\+(\d+)\+([\w-]*)\+([\w-]+)$/;
const DETACHED = "detached-";
const TIE_BREAKS = 8;
const HEARTBEAT_MS = 400;
/** A waiter that has been silent this long is suspended, and is passed. */
const SILENT_MS = 3000;

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
}

const ownFile = (folder: string, kind: string, id: string): string =>
  join(folder, [kind, process.pid, stampOf(process.pid).started, id].join("+"));

/** Removes the files of processes that have died. */
function liveEntries(folder: string, kind: "claim" | "wait"): { path: string; pid: string; id: string }[] {
  return (unlessMissing(() => readdirSync(folder)) ?? []).flatMap((name) => {
    const [, found, pid = "", started = "", id = ""] = ENTRY.exec(name) ?? [];
    if (found !== kind) return [];
    const path = join(folder, name);
    if (livenessOf({ pid: Number(pid), started }) !== "dead") return { path, pid, id };
    rmSync(path, { force: true });
    return [];
  });
}

export function lockHolder(folder: string, ownClaim?: string): Holder | undefined {
  for (const { path, pid, id } of liveEntries(folder, "claim")) {
    const name = path === ownClaim ? undefined : unlessMissing(() => readFileSync(path, "utf8"));
    if (name !== undefined) return { name: name || `process ${pid}`, isDetached: id.startsWith(DETACHED) };
  }
}

/** Claims first and looks second, so of two contenders at least one sees the other and steps back. */
export function tryLock(folder: string, holder: Holder): Lock | { heldBy: string } {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const claim = ownFile(folder, "claim", (holder.isDetached ? DETACHED : "") + randomUUID());
  const release = (): void => attempt(() => rmSync(claim, { force: true }));
  for (let tie = 0; ; tie++) {
    // Writing nothing while the lock is held keeps waiters from waking each other.
    const current = lockHolder(folder);
    if (current) return { heldBy: current.name };
    let rival: Holder | undefined;
    try {
      writeFileSync(claim, holder.name, { mode: 0o600 });
      rival = lockHolder(folder, claim);
    } catch (error) {
      release();
      throw error;
    }
    if (!rival) return { release };
    release();
    if (tie === TIE_BREAKS) return { heldBy: rival.name };
    // Both may have stepped back. A random pause lets one go first.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * 10);
  }
}

/** Waits its turn behind those who came earlier, in any process. */
export async function acquireLock(
  folder: string,
  holder: Holder,
  signal: AbortSignal,
  cameAt = Date.now(),
): Promise<Lock> {
  const place = `${cameAt}-${randomUUID()}`;
  const isAhead = ({ id, path }: { id: string; path: string }): boolean =>
    id < place && Math.abs(Date.now() - (unlessMissing(() => statSync(path).mtimeMs) ?? 0)) < SILENT_MS;
  const take = (): Lock | undefined => {
    signal.throwIfAborted();
    const outcome = liveEntries(folder, "wait").some(isAhead) ? undefined : tryLock(folder, holder);
    return outcome && "release" in outcome ? outcome : undefined;
  };
  let lock = take();
  if (lock) return lock;

  const ticket = ownFile(folder, "wait", place);
  const waiting = new AbortController();
  let changed = Promise.withResolvers<void>();
  let lastBeat = Number.NEGATIVE_INFINITY;
  watchFolder(folder, waiting.signal, () => changed.resolve(), true);
  try {
    while (!lock) {
      if (performance.now() - lastBeat > HEARTBEAT_MS) {
        attempt(() => writeFileSync(ticket, holder.name, { mode: 0o600 }));
        lastBeat = performance.now();
      }
      await unlessAborted(signal, changed.promise);
      changed = Promise.withResolvers();
      lock = take();
    }
    return lock;
  } finally {
    waiting.abort();
    attempt(() => rmSync(ticket, { force: true }));
  }
}
