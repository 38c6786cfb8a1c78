import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { LaneResult } from "../../src/contract/result.ts";
import type { Pi } from "../harness/pi.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { afterWrites } from "./after-writes.ts";
import type { Findings } from "./findings.ts";
import { type Random, seeded } from "./random.ts";
import { checkReceipts, type Expected, hasAll } from "./receipts.ts";
import { answerOf, delegateCall, goalOf, laneOf, REPLY_USAGE, readNote, type Stage, setStage } from "./stage.ts";

const MAX_PANES = 4;

async function killSoon(pi: Pi, random: Random, paths: string[]) {
  const kill = () => pi.kill("SIGKILL");
  const byWrites = random.percent(70);
  const unwatch = afterWrites(byWrites ? paths : [], 1 + random.below(20), kill);
  const timer = setTimeout(kill, byWrites ? 500 : random.below(100));
  await pi.exited;
  clearTimeout(timer);
  unwatch();
}

async function startLanes(stage: Stage, pi: Pi, agents: object[], runtime: string) {
  stage.masterReplies.push({ calls: [delegateCall(agents, { runtime, background: true })] });
  const end = (await pi.prompt("MASTER: go on.")).find((event) => event.type === "tool_execution_end");
  if (end?.result.details?.status !== "running") throw new Error(`No lane started: ${end?.result.content[0].text}`);
  return (end.result.details.results as LaneResult[]).map(({ id, handle = "" }) => {
    const [folder] = stage.savedFiles(`sessions/*/${handle}`);
    return { id, handle, journal: `${folder}/events.ndjson` };
  });
}

/** How far this lane's turn has got in its journal. A torn last line is not a record. */
function journalOf({ id, journal }: { id: string; journal: string }) {
  const lines = existsSync(journal) ? readFileSync(journal, "utf8").split("\n").slice(0, -1) : [];
  const start = lines.findIndex((line) => line.includes(`"id":"${id}"`));
  const records = start < 0 ? [] : lines.slice(start).map((line) => JSON.parse(line));
  const input = records.findLast(({ usageByModel }) => usageByModel)?.usageByModel["anth/huge"].input ?? 0;
  return { replies: input / REPLY_USAGE.input, isSaved: records.some(({ type }) => type === "completion") };
}

/** Kills the master `kills` times around the completion of background and pane lanes. */
export async function soakKills(seed: string, kills: number, findings: Findings) {
  const random = seeded(`${seed} kills`);
  const held = new Map<string, () => void>();
  const stage = await setStage(async (request) => {
    if (request.toolResults.length === 0) return { ...readNote, usage: REPLY_USAGE };
    const id = String(laneOf(request));
    await new Promise<void>((resolve) => held.set(id, resolve));
    return { text: answerOf(id), usage: REPLY_USAGE };
  });
  try {
    let pi = stage.startMaster();
    const sessionFile = String((await pi.state()).sessionFile);
    const panes: string[] = [];
    const expected = new Map<string, Expected>();

    for (let number = 1; number <= kills && findings.faults.length === 0; number++) {
      const runtime = random.weighted({ process: 1, "in-process": 1, pane: 2 });
      findings.place = `kill ${number} (${runtime})`;
      const agents = Array.from({ length: 1 + random.below(2) }, (_, at) => {
        const reuse = runtime === "pane" && (random.percent(70) || panes.length >= MAX_PANES - 1) && panes.at(-1 - at);
        const id = `k${number}-l${at}`;
        return {
          id,
          goal: goalOf(id),
          ...(reuse ? { continueFrom: reuse } : { profile: "scout", contextMode: "isolated" }),
        };
      });
      const lanes = await bounded("A background call", 60, startLanes(stage, pi, agents, runtime));
      if (runtime === "pane") panes.push(...lanes.map(({ handle }) => handle).filter((each) => !panes.includes(each)));
      const areReady = () => lanes.every((lane) => held.has(lane.id) && journalOf(lane).replies === 1);
      if (!(await eventually(60, areReady))) throw new Error("A lane never asked for its answer");

      const folders = lanes.map(({ journal }) => dirname(journal));
      const paths = [sessionFile, dirname(String(folders[0])), ...folders];
      stage.noteProcesses();
      const killed = killSoon(pi, random, paths);
      await Promise.all([killed, ...lanes.map(({ id }, at) => sleep(at * random.below(80)).then(held.get(id)))]);
      findings.count("kills");
      const session = readFileSync(sessionFile, "utf8");
      for (const lane of lanes) {
        const { isSaved, replies } = journalOf(lane);
        expected.set(
          lane.id,
          runtime === "pane" || isSaved ? { outcome: "answered", replies: 2 } : { outcome: "interrupted", replies },
        );
        const step = session.includes(answerOf(lane.id)) ? "delivered" : isSaved ? "saved, not delivered" : "not saved";
        findings.count(`${runtime === "pane" ? "pane" : "background"} results ${step}`);
      }

      if (random.percent(25)) {
        await stage.killWhileReturning(paths, 1 + random.below(10));
        findings.count("more kills while returning");
      }
      pi = await stage.returnTo(sessionFile);
      await eventually(30, async () => hasAll(await pi.entries(), expected));
      checkReceipts(await pi.entries(), expected, findings);
    }

    findings.place = "after the last kill";
    for (const handle of panes) await bounded("Closing a pane", 30, pi.prompt(`/dede stop ${handle}`));
    await bounded("Quitting", 30, pi.stop());
    pi = await stage.returnTo(sessionFile);
    checkReceipts(await pi.entries(), expected, findings);
    await bounded("Quitting", 30, pi.stop());
    await stage.checkNothingLeft(findings);
  } finally {
    await stage.close();
  }
}
