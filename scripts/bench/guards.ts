import { ok } from "node:assert/strict";
import { fileURLToPath } from "node:url";
import type { Script } from "../harness/model.ts";
import { barePi, type Contender, call, ours } from "./contenders.ts";
import { answerTo, type Master, NOTE_FILE, withMaster } from "./master.ts";
import { PEAK, peakMemory } from "./memory.ts";
import { median, type Report } from "./report.ts";

export const GUARD = fileURLToPath(import.meta.resolve("./guard-extension.ts"));
const STEPS = 40;
const BETWEEN = "From a guard's tool_call to its tool_result (ms)";
const STEP = "A whole step, from a reply to the next request (ms)";
const TRIP = "A guard's round trip: the first row less bare Pi's (ms)";

const stampOn = (text: string) => Number(/Guarded for ([\d.]+) ms\.$/.exec(text)?.[1]);

/** Has a child, or else bare Pi itself, read the note once a step. */
async function steps(master: Master, contender: Contender) {
  const times: Record<"guarded" | "step", number[]> = { guarded: [], step: [] };
  let endedAt = 0;
  const script: Script = ({ toolResults, lastUser, receivedAt }) => {
    const { text } = toolResults.at(-1) ?? {};
    if (text !== undefined) {
      ok(text.includes(NOTE_FILE["note.txt"]) && stampOn(text) >= 0, `A read did not pass the guard: ${text}`);
      times.guarded.push(stampOn(text));
      times.step.push(receivedAt - endedAt);
    }
    if (toolResults.length === STEPS) return answerTo(lastUser);
    const onEnd = () => {
      endedAt = performance.now();
    };
    return { ...call("read", { path: "note.txt" }), onEnd };
  };
  if (contender === barePi) {
    master.model.script = script;
    await master.pi.prompt("MASTER: go on.");
  } else {
    master.child = script;
    await master.delegate(1);
  }
  return { [BETWEEN]: median(times.guarded), [STEP]: median(times.step) };
}

export async function guards(report: Report) {
  await report.sample([barePi, ...ours], (contender) =>
    withMaster(contender, (master) => steps(master, contender), { extensions: [GUARD] }),
  );
  for (const contender of ours) {
    report.add([TRIP, contender], report.value([BETWEEN, contender]) - report.value([BETWEEN, barePi]));
    report.bound([TRIP, contender], "≤", 2);
  }
  report.notes.push(
    `Medians of ${STEPS} reads, one a step. Between a guard's two hooks lie the way back to the child, the read and the way to the master again. Bare Pi has only the read. A whole step has two such trips, and the request, which also goes through the master.`,
  );
}

/** Pi's own tools cut their results short, so this is a granted tool's. */
export async function largeResult(master: Master, bytes: number) {
  master.child = ({ toolResults: [result], lastUser }) => {
    if (!result) return call("bulk", { bytes });
    const isWhole = result.text.length > bytes && stampOn(result.text.slice(-50)) >= 0;
    return isWhole ? answerTo(lastUser) : `The result was: ${result.text.slice(0, 200)}`;
  };
  return { "overhead (ms)": (await master.delegate(1)).ms, [PEAK]: peakMemory(master.pi.pid) };
}
