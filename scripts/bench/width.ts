import { ok } from "node:assert/strict";
import { statSync } from "node:fs";
import { type Contender, dedeCall, inPane, ours, scouts } from "./contenders.ts";
import { fillConversation } from "./fork.ts";
import { checkAnswered, lanesIn, type Master, withMaster } from "./master.ts";
import { peakMemory } from "./memory.ts";
import { type Figures, median, type Report } from "./report.ts";
import { restart } from "./restart.ts";

const PEAK = "master's peak (MiB)";
const NO_CONTEXT_LIMIT = { defaultModel: "huge" };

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

async function laterTurn(master: Master, handle: object) {
  await master.rest();
  const tasks = master.newTasks(1);
  const { ms, news } = await master.say({ ...dedeCall([{ id: "later", ...handle, goal: tasks[0] }]), streamMs: 2000 });
  checkAnswered(tasks, news);
  return ms;
}

async function continuation(master: Master) {
  const [lane] = lanesIn((await master.delegate(1)).events);
  return { "Continuation, streamed (ms)": await laterTurn(master, { continueFrom: lane?.continuationHandle }) };
}

/** The shortest deadline is 30 s, so the lanes of both runtimes wait it out together. */
async function resume(master: Master, report: Report) {
  master.onAnswer = () => new Promise(() => {});
  const calls = ours.flatMap(
    ({ name }) => dedeCall(scouts(master.newTasks(1)), { runtime: name, timeoutSeconds: 30 }).calls,
  );
  const { events } = await master.say({ calls });
  master.onAnswer = (answer) => answer;
  const lanes = lanesIn(events);
  const handleOf = ({ name }: Contender) => lanes.find(({ runtime }) => runtime === name)?.resumeHandle;
  await report.sample(
    ours,
    async (each) => ({ "Resume, streamed (ms)": await laterTurn(master, { resume: handleOf(each) }) }),
    1,
  );
}

async function commands(master: Master, { name: runtime }: Contender) {
  const asked = Promise.withResolvers<void>();
  master.onAnswer = () => new Promise(() => asked.resolve());
  await master.say(dedeCall(scouts(master.newTasks(1)), { runtime, background: true }));
  await asked.promise;
  const expected = {
    list: /running/,
    "read lane-0": /note\.txt/,
    "send lane-0 Hurry": /^Sent/,
    doctor: /scout/,
    "stop lane-0": /^Stopped/,
  };
  const figures: Figures = {};
  for (const [command, reply] of Object.entries(expected)) {
    const [startedAt, from] = [performance.now(), master.pi.notices.length];
    await master.pi.prompt(`/dede ${command}`);
    figures[`/dede ${command.split(" ")[0]} (ms)`] = performance.now() - startedAt;
    const notices = master.pi.notices.slice(from);
    ok(
      notices.some((notice) => reply.test(notice)),
      `/dede ${command} said: ${notices}`,
    );
  }
  return figures;
}

const SERIES = [
  { label: "Fork of # bytes", sizes: [2e5, 2e6, 2e7], measure: forkOf, contenders: ours, maxRuns: 3 },
  { label: "Answer of # bytes", sizes: [1e3, 1e5, 1e7], measure: answerOf, contenders: ours, maxRuns: 3 },
  { label: "# calls", sizes: [30, 300], measure: manyCalls, contenders: ours, maxRuns: 1 },
  { label: "Restart, 8 panes of # records", sizes: [1e3, 1e5], measure: restart, contenders: [inPane], maxRuns: 1 },
];

export async function width(report: Report) {
  for (const { label, sizes, measure, contenders, maxRuns } of SERIES) {
    const row = (size: number, name: string) => `${label.replace("#", size.toLocaleString("en"))}: ${name}`;
    let names: string[] = [];
    for (const size of sizes) {
      const figuresOf = async (contender: Contender) => {
        const figures = await withMaster<Figures>(contender, (master) => measure(master, size), NO_CONTEXT_LIMIT);
        names = Object.keys(figures);
        return Object.fromEntries(Object.entries(figures).map(([name, value]) => [row(size, name), value]));
      };
      await report.sample(contenders, figuresOf, Math.min(report.runs, maxRuns));
    }
    // Fixed costs hide the growth at the small end, so the two largest are compared.
    const [smaller = 0, larger = 0] = sizes.slice(-2);
    for (const contender of contenders)
      for (const name of names)
        report.ratio([row(larger, name), contender], larger / smaller, [row(smaller, name), contender]);
  }
  const runs = Math.min(report.runs, 3);
  await report.sample(ours, (contender) => withMaster(contender, continuation), runs);
  await withMaster(inPane, (master) => resume(master, report));
  await report.sample([...ours, inPane], (each) => withMaster(each, (master) => commands(master, each)), runs);
  report.notes.push(
    "These cases are slow, so they have at most three runs, and the slowest have one. Calls are not streamed unless it says so. Time and memory may grow no faster than the input.",
  );
}
