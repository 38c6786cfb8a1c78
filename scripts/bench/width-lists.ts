import { equal, ok } from "node:assert/strict";
import { call, dedeCall, inProcess, roleFile, scouts } from "./contenders.ts";
import { answerTo, checkAnswered, isCustomMessage, type Master } from "./master.ts";
import { PEAK, peakMemory } from "./memory.ts";

const CHILDREN_A_TURN = 20;

/** The master must have been started with this many roles. */
export async function manyRoles(master: Master, roles: number) {
  const { name } = roleFile(roles - 1);
  const isListed = new RegExp(`${name}:`);
  async function delegate() {
    const tasks = master.newTasks(1);
    const { ms, news } = await master.say(dedeCall(scouts(tasks, { profile: name }), { runtime: inProcess.name }));
    checkAnswered(tasks, news);
    return ms;
  }
  async function start() {
    const tasks = master.newTasks(1);
    const [result, { ms }] = await Promise.all([
      master.pi.waitFor(isCustomMessage),
      master.command(`start ${name} ${tasks[0]}`, /is at work/),
    ]);
    checkAnswered(tasks, JSON.stringify(result));
    return ms;
  }
  return {
    "Pi's start (ms)": master.startMs,
    "first call (ms)": await delegate(),
    "later call (ms)": await delegate(),
    "/dede roles (ms)": (await master.command("roles", isListed)).ms,
    "/dede doctor (ms)": (await master.command("doctor", isListed)).ms,
    "/dede start (ms)": await start(),
    [PEAK]: peakMemory(master.pi.pid),
  };
}

/** Real children, made in the quickest way: isolated, in the master's process, and many calls a turn. */
async function makeChildren(master: Master, children: number) {
  for (let made = 0; made < children; made += CHILDREN_A_TURN) {
    const tasks = master.newTasks(CHILDREN_A_TURN);
    const calls = tasks.flatMap((task, at) => {
      const lanes = scouts([task], { id: `child-${made + at}`, contextMode: "isolated" });
      return dedeCall(lanes, { runtime: inProcess.name }).calls;
    });
    checkAnswered(tasks, (await master.say({ calls })).news);
  }
}

export async function manyChildren(master: Master, children: number) {
  const startedAt = performance.now();
  await makeChildren(master, children);
  const madeMs = performance.now() - startedAt;
  const showsLast = new RegExp(`^child-${children - 1} .*succeeded`, "m");
  const list = await master.command("list", showsLast);
  const peak = peakMemory(master.pi.pid);
  await master.pi.stop();
  await master.comeBack();

  const firstList = await master.command("list", showsLast);
  const all = await master.command("list all", showsLast);
  equal(all.said.match(/^child-\d+ .*succeeded/gm)?.length, children);
  const read = await master.command("read child-0", new RegExp(answerTo("Read it for job 1")));
  const byTool = await master.say(call("dede_agents", { action: "list" }));
  ok(showsLast.test(byTool.news), `dede_agents said: ${byTool.news.slice(0, 500)}`);
  return {
    "making them (ms)": madeMs,
    "/dede list (ms)": list.ms,
    [PEAK]: peak,
    "restart (ms)": master.startMs,
    "then /dede list (ms)": firstList.ms,
    "then /dede list all (ms)": all.ms,
    "then /dede read (ms)": read.ms,
    "then dede_agents list (ms)": byTool.ms,
    [`then ${PEAK}`]: peakMemory(master.pi.pid),
  };
}
