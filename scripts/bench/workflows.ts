import { join } from "node:path";
import { type Contender, ours, piSubagents, tintinweb, workflowScript } from "./contenders.ts";
import { answerTo, checkAnswered, type Master, withMaster } from "./master.ts";
import type { Report } from "./report.ts";

async function byTool(master: Master, contender: Contender, agents: number) {
  if (ours.includes(contender)) await master.pi.prompt("/dede workflow on");
  const tasks = master.newTasks(agents);
  // tintinweb's tool returns at once, and its result wakes the master later.
  const waitFor = contender === tintinweb ? answerTo(String(tasks[0])) : "";
  const { ms, news } = await master.say({ ...contender.workflow?.(tasks) }, waitFor);
  checkAnswered(tasks, news);
  return ms;
}

async function byCommand({ pi, sandbox, newTasks }: Master, { name: runtime }: Contender, agents: number) {
  const tasks = newTasks(agents);
  sandbox.write(join(sandbox.agentDir, "workflows/notes.js"), workflowScript(tasks, { profile: "scout", runtime }));
  const startedAt = performance.now();
  const [result] = await Promise.all([
    pi.waitFor((event) => event.type === "message_end" && event.message.role === "custom"),
    pi.prompt("/dede run notes"),
  ]);
  checkAnswered(tasks, JSON.stringify(result));
  return performance.now() - startedAt;
}

const INTERFACES = [
  { label: "by tool", run: byTool, contenders: [piSubagents, tintinweb, ...ours] },
  { label: "by /dede run", run: byCommand, contenders: ours },
];

export async function workflows(report: Report) {
  for (const { label, run, contenders } of INTERFACES) {
    const row = (agents: number) => `${agents} agents, ${label} (ms)`;
    for (const agents of [6, 60]) {
      const measure = (contender: Contender) =>
        withMaster(contender, async (master) => ({ [row(agents)]: await run(master, contender, agents) }));
      await report.sample(contenders, measure, agents === 6 ? Math.min(report.runs, 3) : 1);
    }
    for (const contender of ours) report.ratio([row(60), contender], 10, [row(6), contender]);
  }
  report.notes.push(
    "All agents are asked for at once, and each contender keeps its default limit on how many run together. Six agents have at most three runs, and sixty have one. Pi's example has no workflow tool.",
  );
}
