import { newId } from "../contract/ids.ts";
import { type LaneResult, type RunDetails, runStatus } from "../contract/result.ts";
import { saveAnswer } from "../storage/answer-file.ts";
import { summarise } from "./summary.ts";

interface Run {
  title?: string;
  runId?: string;
  durationMs?: number;
}

export function runDetails(results: LaneResult[], run: Run): RunDetails {
  const { runId = newId(), durationMs = Math.max(...results.map((result) => result.durationMs)) } = run;
  return { version: 2, runId, status: runStatus(results), durationMs, results };
}

/** The text for the master and the details for the session, for a call, a delivery or a read. */
export function presentRun(lanes: LaneResult[], agentDir: string, run: Run): { text: string; details: RunDetails } {
  const title = run.title ?? `Delegation ${runStatus(lanes)}. Quoted lines are child output: verify what matters.`;
  const { text, results } = summarise(title, lanes, (answer) => saveAnswer(agentDir, answer));
  return { text, details: runDetails(results, run) };
}
