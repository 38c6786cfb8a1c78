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
import { type Master, meetingOf, withMaster } from "./master.ts";
import { SHARED_KIND, totalMemory } from "./memory.ts";
import type { Report } from "./report.ts";

const START = "Added to Pi's start (ms)";
const IDLE_PROCESSES = "Processes added before first use";
const IDLE_FILES = "Files and folders added before first use";
export const MEMORY = `Master and 3 lanes (${SHARED_KIND}, MiB)`;
const LEFT = "Processes left after a waiting call";

async function unused({ pi, startMs, others, sandbox }: Master) {
  await pi.prompt("MASTER: hello.");
  const files = globSync(["{home,project}/**", "{home,project}/.*/**"], { cwd: sandbox.root });
  return {
    [START]: startMs,
    [IDLE_PROCESSES]: others().length,
    [IDLE_FILES]: files.length + sandbox.tempFiles().length,
  };
}

export async function memoryOfThreeLanes(master: Master) {
  const meet = meetingOf(3);
  let memory: number | undefined;
  master.onAnswer = async (answer) => {
    await meet();
    memory ??= totalMemory(master.sandbox.processes().map(({ pid }) => pid));
    return answer;
  };
  await master.delegate(3);
  return Number(memory);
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
  const busy = async (master: Master) => {
    const memory = await memoryOfThreeLanes(master);
    await master.rest();
    return { [MEMORY]: memory, [LEFT]: master.others().length };
  };
  await report.sample(everyone, (contender) => withMaster(contender, busy), 3);

  report.ratio([START, inChildProcess], 0.15, [START, piSubagents]);
  report.ratio([MEMORY, inChildProcess], 0.55, [MEMORY, piSubagents]);
  report.ratio([MEMORY, inProcess], 1, [MEMORY, tintinweb]);
  for (const row of [IDLE_PROCESSES, IDLE_FILES]) report.bound([row, inChildProcess], "=", 0);
  for (const contender of ours) report.bound([LEFT, contender], "=", 0);
  report.notes.push("Memory is read while all three lanes wait for their answers. Idle timers are not measured.");
}
