import { join } from "node:path";
import {
  barePi,
  byDefault,
  type Contender,
  inChildProcess,
  piSubagents,
  tintinweb,
  workflowScript,
} from "./contenders.ts";
import { answerTo, checkAnswered, isCustomMessage, type Master, withMaster } from "./master.ts";
import { ownRequest } from "./overhead.ts";
import type { Report } from "./report.ts";

const OURS = [byDefault, inChildProcess];
/** These start a Pi for each agent, so a large run takes them long and varies little. */
const SLOW = [piSubagents, inChildProcess];
const REQUEST = "The quickest of 20 tool calls of its own (ms)";

async function byTool(master: Master, contender: Contender, agents: number) {
  if (OURS.includes(contender)) await master.pi.prompt("/dede workflow on");
  const tasks = master.newTasks(agents);
  // tintinweb's tool returns at once, and its result wakes the master later.
  const waitFor = contender === tintinweb ? answerTo(String(tasks[0])) : "";
  const { ms, news } = await master.say({ ...contender.workflow?.(tasks) }, { waitFor });
  checkAnswered(tasks, news);
  return ms;
}

async function byCommand({ pi, sandbox, newTasks }: Master, contender: Contender, agents: number) {
  const runtime = contender === byDefault ? undefined : contender.name;
  const tasks = newTasks(agents);
  sandbox.write(join(sandbox.agentDir, "workflows/notes.js"), workflowScript(tasks, { profile: "scout", runtime }));
  const startedAt = performance.now();
  const [result] = await Promise.all([pi.waitFor(isCustomMessage), pi.prompt("/dede run notes")]);
  checkAnswered(tasks, JSON.stringify(result));
  return performance.now() - startedAt;
}

/** The quickest, because a floor that is too high would favour whoever is ahead. */
async function oneRequest(master: Master) {
  const times: number[] = [];
  while (times.length < 20) times.push(await ownRequest(master));
  return { [REQUEST]: Math.min(...times) };
}

const INTERFACES = [
  { label: "by tool", run: byTool, contenders: [piSubagents, tintinweb, ...OURS] },
  { label: "by /dede run", run: byCommand, contenders: OURS },
];

export async function workflows(report: Report) {
  const [few, many] = report.isQuick ? [1, 3] : [6, 60];
  const row = (agents: number, label: string) => `${agents} agents, ${label} (ms)`;
  for (const { label, run, contenders } of INTERFACES) {
    for (const agents of [few, many]) {
      const measure = (contender: Contender) =>
        withMaster(contender, async (master) => ({ [row(agents, label)]: await run(master, contender, agents) }));
      const { quick = [], slow = [] } = Object.groupBy(contenders, (each) => (SLOW.includes(each) ? "slow" : "quick"));
      await report.sample(quick, measure);
      await report.sample(slow, measure, 1);
    }
    for (const each of OURS) report.ratio([row(many, label), each], many / few, [row(few, label), each]);
  }
  await report.sample([barePi], () => withMaster(barePi, oneRequest));
  const whole = row(many, "by tool");
  const net = report.net(whole, [tintinweb, byDefault], (2 * many + 1) * report.value([REQUEST, barePi]));
  report.ratio([whole, byDefault], 1, [whole, tintinweb]);
  report.ratio([net, byDefault], 0.5, [net, tintinweb]);
  report.notes.push(
    "All agents are asked for at once, and each contender keeps its default limit on how many run together. Those that start a Pi for each agent have one run. Pi's example has no workflow tool.",
    "The requests are two for each agent and the master's next, each at bare Pi's quickest.",
  );
}
