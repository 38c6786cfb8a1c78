import { setTimeout as sleep } from "node:timers/promises";
import type { Pi } from "../../harness/pi.ts";
import { bounded, eventually } from "../../harness/waiting.ts";
import { STATUS_OF } from "../fates.ts";
import { dede, listOf, type Row, stopUnopenedPanes } from "../listing.ts";
import type { Stage } from "../stage.ts";
import { promptOf } from "./conversations.ts";
import { callsOf, isInterrupted, type Round, type Turn } from "./plans.ts";

const SLOTS = 3;

const isStuck = ({ fate }: Turn) => STATUS_OF[fate] === "timed_out";

const areListed = (turns: Turn[], rows: Row[]) => turns.every(({ id }) => rows.some((row) => row.id === id));

function hasComeToInterruption({ calls, afterRequests, background }: Round) {
  const turns = calls.flat();
  const stuckInSlots = turns.filter((turn) => turn.runtime !== "pane" && isStuck(turn) && turn.requests > 1);
  // Background lanes leave one free.
  const slots = background ? SLOTS - 1 : SLOTS;
  const requests = turns.reduce((sum, turn) => sum + turn.requests, 0);
  return requests >= afterRequests || stuckInSlots.length >= slots || turns.every((turn) => turn.requests > 1);
}

async function interrupt({ ending, calls }: Round, pi: Pi, run: Promise<unknown>) {
  if (ending === "Esc") await pi.abort();
  if (ending === "reload") await run.then(() => pi.prompt("/soak-reload"));
  // Only a child that is listed can be stopped.
  if (ending === "stop") await eventually(30, async () => areListed(calls.flat(), await listOf(pi)));
  if (ending === "quit") await pi.stop();
  if (ending === "kill") pi.kill("SIGKILL");
  if (ending === "quit" || ending === "kill") await pi.exited;
}

/** Has the master make a round's calls, ends the round as planned, and gives the master that is then running. */
export async function play(round: Round, stage: Stage, master: Pi): Promise<Pi> {
  const sessionFile = String((await master.state()).sessionFile);
  const run = stage.ask(master, promptOf(round.number), [{ calls: callsOf(round) }]);
  const begun = master.waitFor(({ type }) => type === "tool_execution_start");
  await bounded("The master's reply", 60, Promise.race([begun, run]));
  if (!isInterrupted(round)) return bounded("A call", 120, run).then(() => master);

  // A refusal ends the wait, and a master that is ended does not finish its run.
  let refusal: unknown;
  const ran = run.catch((error) => {
    if (!String(error).includes("Pi exited")) refusal = error;
  });
  if (!(await eventually(60, () => refusal || hasComeToInterruption(round)))) throw new Error("A lane never began");
  stage.noteProcesses();
  await sleep(round.afterMs);
  await bounded(`The ${round.ending}`, 60, interrupt(round, master, ran));
  stage.masterReplies.length = 0;
  const pi = round.ending === "quit" || round.ending === "kill" ? await stage.returnTo(sessionFile) : master;

  // Panes outlast all of these, and background lanes outlast Esc.
  const stuck = round.calls.flat().filter(isStuck);
  for (const row of await listOf(pi))
    if (row.isBusy && stuck.some(({ id }) => id === row.id)) await dede(pi, `stop ${row.handle}`);
  if (round.ending === "kill") await stopUnopenedPanes(pi);
  await bounded("A call", 60, ran);
  if (refusal) throw refusal;
  return pi;
}
