import { statSync } from "node:fs";
import type { Pi } from "../../harness/pi.ts";
import type { Findings } from "../findings.ts";
import { delegateCall, type Stage } from "../stage.ts";

const MIB = 2 ** 20;
/** Idle connections come and go. */
const SPARE_DESCRIPTORS = 6;
/** Code that is loaded or optimised late. */
const SPARE_MIB = 5;
/** Pi holds the session in memory, as entries and as messages. */
const HEAP_PER_SESSION_BYTE = 4;

interface Reading {
  heap: number;
  session: number;
  descriptors: number;
}

/** A follow-up that changes the child is always refused, and the reason tells the state of its handle. */
export async function checkNoClaims(stage: Stage, pi: Pi, handles: string[], findings: Findings) {
  const probe = (continueFrom: string) => delegateCall([{ id: "probe", goal: "-", continueFrom, systemPrompt: "New" }]);
  if (handles.length === 0) return;
  stage.masterReplies.push({ calls: handles.map(probe) });
  const ends = (await pi.prompt("MASTER: probe.")).filter((event) => event.type === "tool_execution_end");
  findings.check(ends.length === handles.length, "a probe of a handle did not end");
  findings.count("handles probed", ends.length);
  for (const { result } of ends) {
    const { text } = result.content[0];
    findings.check(/cannot change|ended when|expired|is unknown/.test(text), `a handle is still claimed: ${text}`);
  }
}

export async function readMaster(pi: Pi): Promise<Reading> {
  // Pi holds on to what a reload replaced until its next turn.
  await pi.prompt("MASTER: rest.");
  await pi.prompt("/soak-measure");
  return { ...JSON.parse(String(pi.notices.at(-1))), session: statSync(String((await pi.state()).sessionFile)).size };
}

export function checkFlat(readings: Reading[], findings: Findings) {
  const [first, last] = [readings[0], readings.at(-1)];
  if (!first || !last) return;
  // One reading can be many MiB above its neighbours, whereas a leak raises them all.
  const latest = readings.slice(-Math.ceil(readings.length / 6));
  const grownMib = (Math.min(...latest.map(({ heap }) => heap)) - first.heap) / MIB;
  const allowedMib = SPARE_MIB + (HEAP_PER_SESSION_BYTE * (last.session - first.session)) / MIB;
  findings.check(grownMib <= allowedMib, `the heap grew by ${grownMib.toFixed(1)} MiB, over ${allowedMib.toFixed(1)}`);
  findings.check(
    last.descriptors <= first.descriptors + SPARE_DESCRIPTORS,
    `descriptors went from ${first.descriptors} to ${last.descriptors}`,
  );
  Object.assign(findings.counts, {
    "heap growth (KiB)": Math.round(grownMib * 1024),
    "heap growth allowed (KiB)": Math.round(allowedMib * 1024),
    "descriptor growth": last.descriptors - first.descriptors,
  });
}
