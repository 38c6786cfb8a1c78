import { ok } from "node:assert/strict";
import { statSync } from "node:fs";
import { type Contender, inPane, inProcess, ours } from "./contenders.ts";
import { fillConversation } from "./fork.ts";
import { GUARD, largeResult } from "./guards.ts";
import { lanesIn, type Master, NO_CONTEXT_LIMIT, type Setup, withMaster } from "./master.ts";
import { PEAK, peakMemory } from "./memory.ts";
import { type Figures, format, median, type Report } from "./report.ts";
import { restart } from "./restart.ts";
import { changeIn } from "./width-changes.ts";
import { manyChildren, manyRoles } from "./width-lists.ts";

async function forkOf(master: Master, bytes: number) {
  await fillConversation(master, bytes);
  return { "overhead (ms)": (await master.delegate(1, { fork: true })).ms, [PEAK]: peakMemory(master.pi.pid) };
}

async function answerOf(master: Master, bytes: number) {
  master.onAnswer = ({ text }) => `${text}\n`.padEnd(bytes, "One more line of a long answer.\n");
  const { ms, events } = await master.delegate(1);
  const [{ artifactPath, finalText } = { finalText: "" }] = lanesIn(events);
  ok((artifactPath ? statSync(artifactPath).size : finalText.length) >= bytes - 1, "The whole answer was not kept");
  return { "overhead (ms)": ms, [PEAK]: peakMemory(master.pi.pid) };
}

async function manyCalls(master: Master, calls: number) {
  const times: number[] = [];
  while (times.length < calls) times.push((await master.delegate(1)).ms);
  return { "overhead of the last ten (ms)": median(times.slice(-10)), [PEAK]: peakMemory(master.pi.pid) };
}

interface Series {
  label: string;
  sizes: number[];
  contenders: Contender[];
  maxRuns: number;
  measure(contender: Contender, size: number): Promise<Figures>;
}

const inMaster =
  (use: (master: Master, size: number) => Promise<Figures>, setup: Setup = {}): Series["measure"] =>
  (contender, size) =>
    withMaster(contender, (master) => use(master, size), { settings: NO_CONTEXT_LIMIT, ...setup });

const SERIES: Record<string, Series> = {
  fork: { label: "Fork of # bytes", sizes: [2e5, 2e6, 2e7], contenders: ours, maxRuns: 3, measure: inMaster(forkOf) },
  answer: {
    label: "Answer of # bytes",
    sizes: [1e3, 1e5, 1e7],
    contenders: ours,
    maxRuns: 3,
    measure: inMaster(answerOf),
  },
  result: {
    label: "Guarded tool result of # bytes",
    sizes: [1e3, 1e6, 1e7],
    contenders: ours,
    maxRuns: 3,
    measure: inMaster(largeResult, {
      extensions: [GUARD],
      config: { profiles: { scout: { tools: ["read", "bulk"] } } },
    }),
  },
  calls: { label: "# calls", sizes: [30, 300], contenders: ours, maxRuns: 1, measure: inMaster(manyCalls) },
  panes: {
    label: "Restart, 8 panes of # records",
    sizes: [1e3, 1e5],
    contenders: [inPane],
    maxRuns: 1,
    measure: inMaster(restart),
  },
  roles: {
    label: "# role files",
    sizes: [10, 100, 500],
    contenders: [inProcess],
    maxRuns: 3,
    measure: (contender, roles) => withMaster(contender, (master) => manyRoles(master, roles), { roles }),
  },
  children: {
    label: "# children",
    sizes: [20, 200, 2000],
    contenders: [inProcess],
    maxRuns: 1,
    measure: inMaster(manyChildren),
  },
  files: {
    label: "Repository of # files",
    sizes: [200, 2e4, 2e5],
    contenders: [inProcess],
    maxRuns: 1,
    measure: (contender, files) => changeIn(contender, { files }),
  },
  untracked: {
    label: "Untracked file of # bytes",
    sizes: [1e6, 1e9],
    contenders: [inProcess],
    maxRuns: 1,
    measure: (contender, untrackedBytes) => changeIn(contender, { untrackedBytes }),
  },
  diff: {
    label: "Diff of # lines",
    sizes: [10, 1e4, 1e5],
    contenders: [inProcess],
    maxRuns: 3,
    measure: (contender, lines) => changeIn(contender, { lines }),
  },
};

async function grow(report: Report, { label, sizes, contenders, maxRuns, measure }: Series) {
  const row = (size: number, name: string) => `${label.replace("#", format(size))}: ${name}`;
  let names: string[] = [];
  for (const size of report.isQuick ? sizes.slice(0, 1) : sizes) {
    const figuresOf = async (contender: Contender) => {
      const figures = await measure(contender, size);
      names = Object.keys(figures);
      return Object.fromEntries(Object.entries(figures).map(([name, value]) => [row(size, name), value]));
    };
    await report.sample(contenders, figuresOf, maxRuns);
  }
  if (report.isQuick) return;
  // Fixed costs hide the growth at the small end, so the two largest are compared.
  const [smaller = 0, larger = 0] = sizes.slice(-2);
  for (const contender of contenders)
    for (const name of names)
      report.ratio([row(larger, name), contender], larger / smaller, [row(smaller, name), contender]);
}

/** A section for each input that can grow. Time and memory may grow no faster than it does. */
export const width = Object.fromEntries(
  Object.entries(SERIES).map(([name, series]) => [`width-${name}`, (report: Report) => grow(report, series)]),
);
