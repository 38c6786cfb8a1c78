import type { LaneResult } from "../../src/contract/result.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { beyond, differences, footprintOf, othersProcesses } from "./footprint.ts";
import { answerOf, byItself, delegating, type Job, withProbes } from "./jobs.ts";
import { resultFaults, workFaults } from "./lane-faults.ts";
import type { Case } from "./setup.ts";
import { type Stage, withStage } from "./stage.ts";

const RUN_SECONDS = 300;
/** For children to exit and clear up. */
const SETTLING_SECONDS = 10;

/** What a master leaves that does the same work itself: when it has finished, and when it has exited. */
interface Control {
  finished: string[];
  exited: string[];
}

function staged<Result>(row: Case, jobs: Job[], use: (stage: Stage) => Promise<Result>) {
  const lanes = jobs.flatMap((job) => job.lanes);
  return withStage(row, lanes, (stage) => bounded("The run", RUN_SECONDS, use(stage)));
}

const controlOf = (row: Case, jobs: Job[]) =>
  staged(row, jobs, async (stage): Promise<Control> => {
    for (const job of jobs) await stage.say(byItself(job));
    const finished = footprintOf(stage);
    await stage.pi.stop();
    await eventually(SETTLING_SECONDS, () => stage.sandbox.processes().length === 0);
    return { finished, exited: footprintOf(stage) };
  });

const resultsIn = ({ pi }: Stage): LaneResult[] =>
  pi.events.flatMap((event) => (event.type === "tool_execution_end" && event.result.details?.results) || []);

async function* jobFaults(row: Case, jobs: Job[], runtime: string, stage: Stage) {
  const isPane = runtime === "pane";
  const isRemote = stage.tree !== stage.sandbox.project;
  const ranAs = row.setups.some(({ needsProcess }) => needsProcess) ? "process" : runtime;
  for (const job of jobs) {
    const before = stage.requests.get("master")?.length ?? 0;
    // A pane's answer arrives after the call has returned.
    const heard = await stage.say(delegating(job, runtime), isPane ? job.lanes.map(answerOf) : []);
    const [asked = heard, ...later] = stage.requests.get("master")?.slice(before) ?? [];
    if (!isPane && later.length !== 1) yield `the master sent ${later.length} requests after its call`;
    for (const lane of job.lanes) {
      const result = isPane ? undefined : resultsIn(stage).find(({ id }) => id === lane.id);
      for (const fault of [...workFaults(lane, stage, asked, heard), ...resultFaults(lane, result, ranAs, isRemote)])
        yield `${lane.id}: ${fault}`;
    }
  }
}

async function lasting(find: () => string[]): Promise<string[]> {
  return (await eventually(SETTLING_SECONDS, () => find().length === 0)) ? [] : find();
}

/** The list fills as the lanes run. A child's server would be gone by the time that its lane has ended. */
function watchProcesses({ sandbox, beforeAnswer }: Stage, control: Control): string[] {
  const faults: string[] = [];
  beforeAnswer.push(async () => {
    if (faults.length > 0) return;
    const extra = await lasting(() => beyond(othersProcesses(sandbox), control.finished));
    faults.push(...extra.map((line) => `during a lane: extra ${line}`));
  });
  return faults;
}

async function* footprintFaults(stage: Stage, control: Control) {
  const sessions = resultsIn(stage).flatMap(({ sessionFile }) => sessionFile ?? []);
  const against = (expected: string[]) => lasting(() => differences(footprintOf(stage, sessions), expected));
  yield* (await against(control.finished)).map((line) => `after the lanes: ${line}`);
  const { exitCode } = await stage.pi.stop();
  if (exitCode !== 0) yield `the master exited with ${exitCode}: ${stage.pi.stderr}`;
  yield* (await against(control.exited)).map((line) => `after exit: ${line}`);
}

const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

function* setupFaults({ setups }: Case, stage: Stage) {
  for (const { name, check } of setups) {
    try {
      check?.(stage);
    } catch (error) {
      yield `${name}: ${messageOf(error)}`;
    }
  }
  for (const event of stage.pi.events)
    if (event.type === "extension_error") yield `${event.extensionPath} threw in ${event.event}: ${event.error}`;
  // Even the control must stay inside the fence, so the comparison would not show this.
  yield* footprintOf(stage).filter((line) => line.includes("fence/refused-"));
}

/** Gives what went wrong in each runtime of the case. */
export async function runCase(row: Case): Promise<Map<string, string[]>> {
  const probes = row.setups.flatMap((setup) => setup.probes ?? []);
  const controls = new Map<Job[], Control>();

  async function faultsIn(runtime: string, listed: Job[]): Promise<string[]> {
    const jobs = listed.map((job) => withProbes(job, probes));
    // A pane is a full Pi that runs its own extensions and outlives its master, so only its work is judged.
    if (runtime === "pane") return staged(row, jobs, (stage) => Array.fromAsync(jobFaults(row, jobs, runtime, stage)));
    const control = controls.get(listed) ?? (await controlOf(row, jobs));
    controls.set(listed, control);
    return staged(row, jobs, async (stage) => {
      const during = watchProcesses(stage, control);
      const found = [...(await Array.fromAsync(jobFaults(row, jobs, runtime, stage))), ...setupFaults(row, stage)];
      return [...found, ...during, ...(await Array.fromAsync(footprintFaults(stage, control)))];
    });
  }

  const faults = new Map<string, string[]>();
  for (const [runtime, jobs] of Object.entries(row.jobs))
    faults.set(runtime, [...new Set(await faultsIn(runtime, jobs).catch((error) => [messageOf(error)]))]);
  return faults;
}
