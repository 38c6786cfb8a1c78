import { type Contender, dedeCall, inPane, ours, scouts } from "./contenders.ts";
import { checkAnswered, lanesIn, type Master, withMaster } from "./master.ts";
import type { Figures, Report } from "./report.ts";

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
  for (const [line, reply] of Object.entries(expected))
    figures[`/dede ${line.split(" ")[0]} (ms)`] = (await master.command(line, reply)).ms;
  return figures;
}

export async function turns(report: Report) {
  await report.sample(ours, (contender) => withMaster(contender, continuation), 3);
  if (!report.isQuick) await withMaster(inPane, (master) => resume(master, report));
  await report.sample([...ours, inPane], (each) => withMaster(each, (master) => commands(master, each)), 3);
  report.notes.push("These have no size and no target. Resume has one run, because it first waits out a deadline.");
}
