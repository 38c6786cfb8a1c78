import { ok } from "node:assert/strict";
import {
  barePi,
  type Contender,
  call,
  everyone,
  example,
  inChildProcess,
  inProcess,
  lateRuntime,
  ours,
  piSubagents,
  tintinweb,
} from "./contenders.ts";
import { MEMORY, memoryOfThreeLanes } from "./footprint.ts";
import { type Master, NOTE_FILE, type Setup, withMaster } from "./master.ts";
import type { Figures, Report } from "./report.ts";

const FLOOR = "Three tool calls of its own, once warm (ms)";
const METHOD =
  "Overhead runs from the end of the delegating call to the master's next request. The call streams over 2 s for one lane and 3 s for three. Each lane reads one file and answers.";

const CASES = [
  { label: "1 lane", lanes: 1, streamMs: 2000, shareOfExample: 0.15 },
  { label: "3 lanes", lanes: 3, streamMs: 3000, shareOfExample: 0.2 },
  { label: "1 lane, not streamed", lanes: 1, streamMs: 0, shareOfExample: 1 },
  { label: "3 lanes, not streamed", lanes: 3, streamMs: 0, shareOfExample: 1 },
];

/** What one tool call and the request after it cost with no child. */
export async function ownRequest({ say }: Master, streamMs = 0) {
  const { ms, news } = await say({ ...call("read", { path: "note.txt" }), streamMs });
  ok(news.includes(NOTE_FILE["note.txt"].trim()), `The master could not read: ${news}`);
  return ms;
}

/** One lane takes three requests, the child's two and the master's next. */
async function threeRequests(master: Master) {
  for (let warmUp = 0; warmUp < 3; warmUp++) await ownRequest(master);
  return { [FLOOR]: (await ownRequest(master, 2000)) + (await ownRequest(master)) + (await ownRequest(master)) };
}

/** Samples a session's first call and a later one, and gives the names of the two rows. Bare Pi gives the floor. */
async function twoCalls(
  report: Report,
  contenders: Contender[],
  { label, lanes, streamMs }: { label: string; lanes: number; streamMs: number },
  setup: Setup,
) {
  const [first, later] = [`${label}, first call (ms)`, `${label}, later call (ms)`];
  async function measure({ delegate, rest }: Master) {
    const { ms } = await delegate(lanes, { streamMs });
    await rest();
    return { [first]: ms, [later]: (await delegate(lanes, { streamMs })).ms };
  }
  await report.sample(contenders, (contender) =>
    withMaster<Figures>(contender, contender === barePi ? threeRequests : measure, setup),
  );
  return [first, later] as const;
}

export async function overhead(report: Report) {
  for (const each of CASES) {
    const isStreamed = each.streamMs > 0;
    const rows = await twoCalls(report, isStreamed ? [...everyone, lateRuntime, barePi] : [example, ...ours], each, {});
    for (const row of rows) {
      report.ratio([row, inChildProcess], each.shareOfExample, [row, example]);
      if (!isStreamed) continue;
      const net = report.net(row, [tintinweb, inProcess], report.value([FLOOR, barePi]));
      report.ratio([net, inProcess], 0.5, [net, tintinweb]);
      report.ratio([row, lateRuntime], 1, [row, tintinweb]);
    }
    if (isStreamed && each.lanes === 1) report.ratio([rows[0], inChildProcess], 0.5, [rows[0], piSubagents]);
  }
  report.notes.push(
    METHOD,
    'Bare Pi\'s three requests are taken from both, for three lanes too, although those make seven. "Said last" is a call with `runtime` after `agents`.',
  );
}

export async function packages(report: Report) {
  const setup = { hasPackages: true };
  const memory = async (master: Master) => ({ [MEMORY]: await memoryOfThreeLanes(master) });
  // Pi compiles the packages on their first use.
  await withMaster(barePi, ownRequest, setup);
  await report.sample(everyone, (contender) => withMaster(contender, memory, setup), 3);
  for (const row of await twoCalls(
    report,
    [...everyone, barePi],
    { label: "3 lanes", lanes: 3, streamMs: 3000 },
    setup,
  )) {
    report.ratio([row, inChildProcess], 0.12, [row, example]);
    report.ratio([row, inProcess], 0.5, [row, tintinweb]);
  }
  report.ratio([MEMORY, inChildProcess], 0.5, [MEMORY, piSubagents]);
  report.notes.push(
    "Every contender has pi-mcp-adapter, pi-web-access, @gotgenes/pi-permission-system (allowing everything), @aliou/pi-processes and @juicesharp/rpiv-todo.",
    METHOD,
  );
}
