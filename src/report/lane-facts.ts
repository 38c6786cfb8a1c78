import { isDoubtful } from "../contract/lane-result.ts";
import { isLive, type LaneResult } from "../contract/result.ts";
import { changeSize, formatDuration, formatTokens } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";

/** `all` leaves room for the start of the answer. */
const BYTES = { files: 360, command: 70, sentence: 200, path: 400, error: 400, notes: 400, all: 3400 };

function heading(lane: LaneResult): string {
  const status = [lane.status, lane.hurried && "hurried by its limit", isDoubtful(lane) && "but check the facts below"];
  const time = isLive(lane) ? [] : [formatDuration(lane.durationMs)];
  const setup = [oneLine(lane.profile, 64), oneLine(lane.model, 100), lane.contextMode, ...time];
  return `## ${lane.id}: ${status.filter(Boolean).join(", ")} (${setup.join(", ")})`;
}

function nextStep({ handle, continuationHandle, resumeHandle, ...lane }: LaneResult): string | undefined {
  if (resumeHandle)
    return `resume: ${resumeHandle} (if it is close to done: alone, 30-180 s; for longer, use startFrom)`;
  if (continuationHandle) return `continueFrom: ${continuationHandle}`;
  if (handle && isLive(lane))
    return `continueFrom: ${handle} (steers it). Its result will arrive by itself: do not poll.`;
  return handle && `startFrom: ${handle} (goes on from its conversation, on another model if you name one)`;
}

function work({ toolCalls, filesTouched, changes }: LaneResult): string {
  const files = oneLine(filesTouched.join(", "), BYTES.files);
  const calls = `measured: ${counted(toolCalls, "tool call")}`;
  if (changes?.count) return `${calls}; ${changeSize(changes)}: ${files}`;
  if (filesTouched.length > 0) return `${calls}; ${counted(filesTouched.length, "file")} touched: ${files}`;
  return changes ? `${calls}; no file changed` : calls;
}

function commandsRun({ commands = [], changedAfterLastCommand, changes, tools }: LaneResult): string | undefined {
  const ran = commands.map(({ command, outcome }) => `${oneLine(command, BYTES.command)}: ${outcome}`).join("; ");
  if (ran) return `commands: ${ran}${changedAfterLastCommand ? ". Files changed after the last check." : ""}`;
  return changes?.count && tools.includes("bash") ? "commands: none, so nothing was checked" : undefined;
}

function landed({ landing }: LaneResult): string | undefined {
  if (!landing) return undefined;
  const kept = `${oneLine(`${landing.keptIn}`, BYTES.path)} (${oneLine(`${landing.why}`, BYTES.sentence)})`;
  if (landing.applied)
    return `applied to the user's tree, uncommitted${landing.keptIn ? `. The rest is kept in ${kept}` : ""}`;
  return `NOT applied: kept in ${kept}. Going on with this child lets it finish or resolve that.`;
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
  const {
    sessionId,
    attachCommand,
    runningCommand,
    errorMessage,
    declinedDialogs,
    refusedCalls,
    refusals = [],
    unmeasured,
  } = lane;
  const { byOthers } = lane.changes ?? {};
  const lines = [
    heading(lane),
    lane.askedByPerson && `a person asked it: ${oneLine(lane.goal, BYTES.notes)}`,
    nextStep(lane),
    sessionId && `session: ${sessionId}`,
    attachCommand && `attach: ${oneLine(attachCommand, BYTES.sentence)}`,
    errorMessage && `error: ${oneLine(errorMessage, BYTES.error)}`,
    !isLive(lane) && sessionId && work(lane),
    landed(lane),
    unmeasured && `not measured: ${oneLine(unmeasured, BYTES.sentence)}`,
    byOthers && `changed meanwhile by others: ${oneLine(byOthers.join(", "), BYTES.sentence / 2)}`,
    commandsRun(lane),
    runningCommand && `command running when it stopped: ${oneLine(runningCommand, BYTES.sentence / 2)}`,
    refusedCalls &&
      `refused: ${counted(refusedCalls, "call")}; the last was ${oneLine(`${refusals.at(-1)}`, BYTES.sentence)}`,
    context(lane),
    declinedDialogs.length > 0 &&
      `declined, as nobody answered: ${oneLine(declinedDialogs.join("; "), BYTES.sentence)}`,
    lane.notes.length > 0 && `note: ${oneLine(lane.notes.join(" "), BYTES.notes)}`,
  ].filter((line): line is string => Boolean(line));
  const isTooLong = Buffer.byteLength(lines.join("\n")) > BYTES.all;
  return isTooLong ? lines.map((line) => oneLine(line, Math.floor(BYTES.all / lines.length))) : lines;
}
