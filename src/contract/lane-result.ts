import { oneLine } from "../text/plain.ts";
import { isCheck, isLatestOfItsKind } from "./commands.ts";
import type { Command, LaneHeading, LaneResult, LaneStatus, TurnReport } from "./result.ts";
import { promptTokens, sumUsage } from "./usage.ts";

export function emptyReport(model: string, status: LaneStatus): TurnReport {
  const facts = { toolCalls: 0, filesTouched: [], declinedDialogs: [], activity: [] };
  return { status, finalText: "", model, usageByModel: {}, durationMs: 0, ...facts };
}

/** The same turn, ended without an answer. */
export function endedReport(report: TurnReport, status: LaneStatus, cause: string): TurnReport {
  const { doing: _doing, needsInput: _needsInput, ...facts } = report;
  return { ...facts, status, errorMessage: oneLine(cause, 600) };
}

export function laneResult(heading: LaneHeading, report: TurnReport): LaneResult {
  const usage = sumUsage(Object.values(report.usageByModel));
  return {
    ...heading,
    ...report,
    usage,
    ...(promptTokens(usage) > 0 && { cacheReadRatio: usage.cacheRead / promptTokens(usage) }),
  };
}

export const failedLane = (heading: LaneHeading, cause: string): LaneResult =>
  laneResult(heading, endedReport(emptyReport(heading.model, "failed"), "failed", cause));

export const lastCheck = (commands: readonly Command[] = []): Command | undefined =>
  commands.findLast(({ command }) => isCheck(command)) ?? commands.at(-1);

/** Those by which the work is judged: the last command, the last check, and the last run of each kind of check. */
export function decisiveCommands(commands: readonly Command[] = []): Command[] {
  const texts = commands.map(({ command }) => command);
  const last = [commands.at(-1), lastCheck(commands)];
  return commands.filter(
    (each, index) => last.includes(each) || isLatestOfItsKind(each.command, texts.slice(index + 1)),
  );
}

export const standingFailures = (commands?: readonly Command[]): Command[] =>
  decisiveCommands(commands).filter(({ ok }) => !ok);

/** Whether the facts speak against a child that answered, whatever the answer says. */
export function isDoubtful({ status, commands, refusedCalls, declinedDialogs, landing }: TurnReport): boolean {
  const hasFailed = standingFailures(commands).length > 0;
  const wasRefused = Boolean(refusedCalls) || declinedDialogs.length > 0;
  return status === "succeeded" && (hasFailed || wasRefused || landing?.keptIn !== undefined);
}
