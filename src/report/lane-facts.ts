import { isLive, type LaneResult } from "../contract/result.ts";
import { formatDuration, formatTokens } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";

const FILES_BYTES = 500;

function heading(lane: LaneResult): string {
  const status = lane.hurried ? `${lane.status}, hurried by its deadline` : lane.status;
  const time = isLive(lane) ? [] : [formatDuration(lane.durationMs)];
  return `## ${lane.id}: ${status} (${[lane.profile, oneLine(lane.model, 100), lane.contextMode, ...time].join(", ")})`;
}

function nextStep({ handle, continuationHandle, resumeHandle, ...lane }: LaneResult): string | undefined {
  if (resumeHandle) return `resume: ${resumeHandle} (only if it is close to done; alone in its call, 30-180 s)`;
  if (continuationHandle) return `continueFrom: ${continuationHandle}`;
  if (handle && isLive(lane))
    return `continueFrom: ${handle} (steers it). Its result will arrive by itself: do not poll.`;
  return handle && `handle: ${handle} (ended)`;
}

function work({ toolCalls, filesTouched }: LaneResult): string {
  const files = `; ${counted(filesTouched.length, "file")} touched: ${oneLine(filesTouched.join(", "), FILES_BYTES)}`;
  return `measured: ${counted(toolCalls, "tool call")}${filesTouched.length > 0 ? files : ""}`;
}

function context({
  inheritedTokens,
  usage,
  cacheReadRatio = 0,
  firstEventMs,
  fallbackReason,
}: LaneResult): string | undefined {
  if (fallbackReason) return `not forked: ${oneLine(fallbackReason)}`;
  if (inheritedTokens === undefined || firstEventMs === undefined) return undefined;
  const cache = `${formatTokens(usage.cacheRead)} read from cache (${Math.round(cacheReadRatio * 100)}%)`;
  return `fork: ${formatTokens(inheritedTokens)} tokens inherited, ${cache}, first event after ${firstEventMs} ms`;
}

/** Everything about a lane but its answer, one fact a line. None of it is the child's own account. */
export function laneFacts(lane: LaneResult): string[] {
  const { sessionId, attachCommand, runningCommand, lastCommand, errorMessage, declinedDialogs } = lane;
  return [
    heading(lane),
    nextStep(lane),
    sessionId && `session: ${sessionId}`,
    attachCommand && `attach: ${oneLine(attachCommand, 400)}`,
    errorMessage && `error: ${oneLine(errorMessage, 600)}`,
    !isLive(lane) && sessionId && work(lane),
    runningCommand
      ? `command running when it stopped: ${oneLine(runningCommand)}`
      : errorMessage && lastCommand && `last command: ${oneLine(lastCommand)}`,
    context(lane),
    declinedDialogs.length > 0 && `declined, as nobody could answer: ${oneLine(declinedDialogs.join("; "), 300)}`,
    lane.notes.length > 0 && `note: ${oneLine(lane.notes.join(" "), 600)}`,
  ].filter((line): line is string => Boolean(line));
}
