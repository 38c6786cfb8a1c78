import { dedeCall, inPane, scouts } from "./contenders.ts";
import { answerTo, lanesIn, type Master, withMaster } from "./master.ts";
import type { Report } from "./report.ts";

const FIRST = "Pane's first answer to the master's wake-up (ms)";
const LATER = "Pane's later answer to the master's wake-up (ms)";

async function timeWakeUp(master: Master, continueFrom?: string) {
  const [goal = ""] = master.newTasks(1);
  const isIdle = Promise.withResolvers<void>();
  let answeredAt = Number.NaN;
  const onEnd = () => {
    answeredAt = performance.now();
  };
  master.onAnswer = (answer) => isIdle.promise.then(() => ({ ...answer, onEnd }));
  const lanes = continueFrom ? [{ id: "later", continueFrom, goal }] : scouts([goal]);
  const { events } = await master.say(dedeCall(lanes, { runtime: "pane" }));
  const [woken, settled] = [
    master.nextRequest(answerTo(goal)),
    master.pi.waitFor(({ type }) => type === "agent_settled"),
  ];
  isIdle.resolve();
  await settled;
  return { ms: (await woken).receivedAt - answeredAt, handle: lanesIn(events)[0]?.handle };
}

export async function wake(report: Report) {
  await report.sample([inPane], (contender) =>
    withMaster(contender, async (master) => {
      const { ms, handle } = await timeWakeUp(master);
      return { [FIRST]: ms, [LATER]: (await timeWakeUp(master, handle)).ms };
    }),
  );
  for (const row of [FIRST, LATER]) report.bound([row, inPane], "≤", 100);
  report.notes.push("From the last byte of the child's answer to the idle master's request, in a private tmux.");
}
