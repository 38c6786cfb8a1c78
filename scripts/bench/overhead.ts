import {
  barePi,
  type Contender,
  everyone,
  example,
  inChildProcess,
  inProcess,
  ours,
  piSubagents,
  tintinweb,
} from "./contenders.ts";
import { type Master, withMaster } from "./master.ts";
import type { Report } from "./report.ts";

const CASES = [
  { label: "1 lane", lanes: 1, streamMs: 2000, shareOfExample: 0.15 },
  { label: "3 lanes", lanes: 3, streamMs: 3000, shareOfExample: 0.2 },
  { label: "1 lane, not streamed", lanes: 1, streamMs: 0, shareOfExample: 1 },
  { label: "3 lanes, not streamed", lanes: 3, streamMs: 0, shareOfExample: 1 },
];

/** One lane takes three requests, the child's two and the master's next. This is what three cost with no child. */
async function threeRequests({ say }: Master) {
  let total = 0;
  for (const streamMs of [2000, 0, 0])
    total += (await say({ calls: [{ name: "read", args: { path: "note.txt" } }], streamMs })).ms;
  return total;
}

export async function overhead(report: Report) {
  await report.sample([barePi], () =>
    withMaster(barePi, async (master) => {
      await threeRequests(master);
      return { "Three tool calls of its own, once warm (ms)": await threeRequests(master) };
    }),
  );
  for (const { label, lanes, streamMs, shareOfExample } of CASES) {
    const [first, later] = [`${label}, first call (ms)`, `${label}, later call (ms)`];
    const measure = (contender: Contender) =>
      withMaster(contender, async ({ delegate, rest }) => {
        const { ms } = await delegate(lanes, { streamMs });
        await rest();
        return { [first]: ms, [later]: (await delegate(lanes, { streamMs })).ms };
      });
    await report.sample(streamMs > 0 ? everyone : [example, ...ours], measure);
    for (const row of [first, later]) {
      report.ratio([row, inChildProcess], shareOfExample, [row, example]);
      if (streamMs > 0) report.ratio([row, inProcess], 0.5, [row, tintinweb]);
    }
    if (streamMs > 0 && lanes === 1) report.ratio([first, inChildProcess], 0.5, [first, piSubagents]);
  }
  report.notes.push(
    "Overhead runs from the end of the delegating call to the master's next request. The call streams over 2 s for one lane and 3 s for three. Each lane reads one file and answers.",
  );
}
