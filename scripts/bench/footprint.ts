import { globSync } from "node:fs";
import {
  barePi,
  type Contender,
  everyone,
  inChildProcess,
  inProcess,
  ours,
  piSubagents,
  tintinweb,
} from "./contenders.ts";
import { type Master, withMaster } from "./master.ts";
import { proportionalMemory } from "./memory.ts";
import type { Report } from "./report.ts";

const START = "Added to Pi's start (ms)";
const BYTES = "Added to every request, with skill listing (bytes)";
const IDLE_PROCESSES = "Processes added before first use";
const IDLE_FILES = "Files and folders added before first use";
const MEMORY = "Master and 3 lanes (PSS, MiB)";
const LEFT = "Processes left after a waiting call";

async function unused({ pi, startMs, nextRequest, others, sandbox }: Master) {
  const request = nextRequest();
  await pi.prompt("MASTER: hello.");
  const files = globSync(["{home,project}/**", "{home,project}/.*/**"], { cwd: sandbox.root });
  return {
    [START]: startMs,
    [BYTES]: (await request).bytes,
    [IDLE_PROCESSES]: others().length,
    [IDLE_FILES]: files.length + sandbox.tempFiles().length,
  };
}

async function withThreeLanes(master: Master) {
  const measured = Promise.withResolvers<number>();
  let waiting = 0;
  master.onAnswer = (answer) => {
    if (++waiting === 3)
      measured.resolve(master.sandbox.processes().reduce((sum, { pid }) => sum + proportionalMemory(pid), 0));
    return measured.promise.then(() => answer);
  };
  await master.delegate(3);
  await master.rest();
  return { [MEMORY]: await measured.promise, [LEFT]: master.others().length };
}

export async function footprint(report: Report) {
  const bareStart = "Bare Pi's start (ms)";
  // Each start is paired with a bare one, because the difference is small beside the drift.
  async function added(contender: Contender) {
    const bare = Object.entries(await withMaster(barePi, unused));
    const installed: Record<string, number> = await withMaster(contender, unused);
    const differences = bare.map(([name, value]) => [name, Number(installed[name]) - value]);
    return { [bareStart]: Object.fromEntries(bare)[START], ...Object.fromEntries(differences) };
  }
  await report.sample(
    everyone.filter((contender) => contender !== inProcess),
    added,
  );
  await report.sample(everyone, (contender) => withMaster(contender, withThreeLanes));

  report.ratio([START, inChildProcess], 0.15, [START, piSubagents]);
  report.ratio([BYTES, inChildProcess], 0.5, [BYTES, piSubagents]);
  report.ratio([MEMORY, inChildProcess], 0.55, [MEMORY, piSubagents]);
  report.ratio([MEMORY, inProcess], 1, [MEMORY, tintinweb]);
  for (const row of [IDLE_PROCESSES, IDLE_FILES]) report.bound([row, inChildProcess], "=", 0);
  for (const contender of ours) report.bound([LEFT, contender], "=", 0);
  report.notes.push("Memory is read while all three lanes wait for their answers. Idle timers are not measured.");
}
