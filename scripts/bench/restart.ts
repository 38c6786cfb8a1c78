import { ok } from "node:assert/strict";
import { appendFileSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../harness/waiting.ts";
import { inPane } from "./contenders.ts";
import { answerTo, type Master } from "./master.ts";
import { PEAK, peakMemory } from "./memory.ts";

const PANES = 8;

/** Repeats the journal's own record of a tool call, as a long turn would have. */
function lengthen(journal: string, records: number) {
  const line = readFileSync(journal, "utf8")
    .split("\n")
    .find((each) => each.includes('"activity"'));
  const record = JSON.parse(String(line));
  const copies = Array.from(
    { length: records },
    (_, at) => `${JSON.stringify({ ...record, eventId: `copy-${at}` })}\n`,
  );
  appendFileSync(journal, copies.join(""));
}

/** Eight panes each write this many records and then answer, all while their master is away. */
export async function restart(master: Master, records: number) {
  const journals = () => globSync(join(master.sandbox.agentDir, "dede/projects/*/sessions/*/*/events.ndjson"));
  const allHave = (type: string) =>
    eventually(120, () => journals().filter((file) => readFileSync(file).includes(`"${type}"`)).length === PANES);
  const isAway = Promise.withResolvers<void>();
  master.onAnswer = (answer) => isAway.promise.then(() => answer);
  const tasks = master.newTasks(PANES);
  for (const task of tasks) await master.say(inPane.delegate([task]));
  ok(await allHave("activity"), "A pane did not start");
  await master.pi.stop();
  for (const journal of journals()) lengthen(journal, records);
  isAway.resolve();
  ok(await allHave("completion"), "A pane did not answer");

  const startedAt = performance.now();
  await master.comeBack();
  const isDelivered = async () => {
    const session = JSON.stringify(await master.pi.entries());
    return tasks.every((task) => session.includes(answerTo(task)));
  };
  ok(await eventually(120, isDelivered), "A pane's answer was not delivered");
  const unreadMs = performance.now() - startedAt;
  const peak = peakMemory(master.pi.pid);
  await master.pi.stop();
  await master.comeBack();
  return { "all unread, until delivered (ms)": unreadMs, "all read (ms)": master.startMs, [PEAK]: peak };
}
