import { STARTUP_LIMIT_MS } from "../turn/deadline.ts";
import type { KnownChild, Verdict } from "./known-child.ts";

/** Time for the pane to keep its deadline by itself, which it does unless it is stopped or wedged. */
const GRACE_MS = 8000;
/** A longer gap between two looks means that the machine slept. */
const LONGEST_STEP_MS = 2000;

const waits = new WeakMap<KnownChild, { on: string; ms: number; lookedAt: number }>();

function waitedMs(child: KnownChild, on: string): number {
  const now = performance.now();
  const last = waits.get(child);
  const ms = last?.on === on ? last.ms + Math.min(LONGEST_STEP_MS, now - last.lookedAt) : 0;
  waits.set(child, { on, ms, lookedAt: now });
  return ms;
}

/** A pane's deadline as seen from outside. Call it at every look. */
export function overdue(child: KnownChild): Verdict | undefined {
  const { open, heading, question } = child.saved.state;
  const [letter] = child.unread;
  const on = open?.turnId ?? letter;
  if (on === undefined) return undefined;
  const ms = waitedMs(child, on);
  const { timeoutSeconds, worktree } = (open ? heading : child.folder.letter(on)?.heading) ?? {};
  // A private copy has to be brought up to date first, and may wait as long again for the lease afterwards.
  const limitMs = Number(timeoutSeconds) * (worktree ? 3000 : 1000) + GRACE_MS;
  if (open)
    return ms > limitMs
      ? { status: "timed_out", cause: `No final answer within ${timeoutSeconds} s, and the pane did not respond.` }
      : undefined;
  const isHung = !child.folder.hasStarted() && question === undefined && ms > STARTUP_LIMIT_MS;
  if (isHung || ms > limitMs)
    return { status: "failed", cause: `The pane did not begin its task within ${Math.round(ms / 1000)} s.` };
}
