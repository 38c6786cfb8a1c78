import { TURN_SECONDS } from "../contract/limits.ts";
import type { LaneHeading } from "../contract/result.ts";
import { STARTUP_LIMIT_MS } from "../turn/deadline.ts";
import type { KnownChild, Verdict } from "./known-child.ts";

/** Time for the pane to keep its deadline by itself, which it does unless it is stopped or wedged. */
const GRACE_MS = 8000;
/** A longer gap between two looks means that the machine slept, or that we were suspended. */
const LONGEST_STEP_MS = 2000;

/** Gives a way to read how long we have waited. It must be read at every look. */
export function stopwatch(): () => number {
  let ms = 0;
  let lookedAt = performance.now();
  return () => {
    const now = performance.now();
    ms += Math.min(LONGEST_STEP_MS, now - lookedAt);
    lookedAt = now;
    return ms;
  };
}

const waits = new WeakMap<KnownChild, { on: string; elapsedMs: () => number }>();

/** How long we have been waiting on this turn or letter. */
function waitedMs(child: KnownChild, on: string): number {
  const last = waits.get(child);
  const wait = last?.on === on ? last : { on, elapsedMs: stopwatch() };
  waits.set(child, wait);
  return wait.elapsedMs();
}

/** A private copy has to be brought up to date first, and may wait as long again for the lease afterwards. */
const allowedMs = ({ timeoutSeconds = TURN_SECONDS.max, worktree }: Partial<LaneHeading>): number =>
  timeoutSeconds * 1000 * (worktree ? 3 : 1) + GRACE_MS;

/** How long a caller waits. Its message may join a turn that has no deadline, or the end may be unrecordable. */
export function patienceMs(heading: LaneHeading, joinsTurn: boolean): number {
  return joinsTurn ? allowedMs(heading) : 2 * (allowedMs(heading) + GRACE_MS);
}

function lateTurn(heading: LaneHeading | undefined, ms: number): Verdict | undefined {
  if (!heading?.timeoutSeconds || ms <= allowedMs(heading)) return undefined;
  const cause = `No final answer within ${heading.timeoutSeconds} s, and the pane did not respond.`;
  return { status: "timed_out", cause };
}

function lateLetter({ folder, saved }: KnownChild, name: string, ms: number): Verdict | undefined {
  const heading: Partial<LaneHeading> = folder.letter(name)?.heading ?? {};
  const isAsking = saved.state.question !== undefined;
  // The list shows that it needs a person, and no deadline says when they must come.
  if (isAsking && !heading.timeoutSeconds) return undefined;
  const isStarting = !isAsking && !folder.hasStarted();
  const limitMs = Math.min(allowedMs(heading), isStarting ? STARTUP_LIMIT_MS : Number.POSITIVE_INFINITY);
  if (ms <= limitMs) return undefined;
  const cause = `The pane did not ${isStarting ? "finish starting" : "begin its task"} within ${limitMs / 1000} s.`;
  return { status: "failed", cause: isAsking ? `${cause} It was asking: ${saved.state.question}` : cause };
}

/** A pane's deadline as seen from outside. Call it at every look. */
export function overdue(child: KnownChild): Verdict | undefined {
  const { open, heading } = child.saved.state;
  const [letter] = child.unread;
  if (open) return lateTurn(heading, waitedMs(child, open.turnId));
  return letter === undefined ? undefined : lateLetter(child, letter, waitedMs(child, letter));
}
