import { setTimeout as sleep } from "node:timers/promises";
import { bounded } from "../../harness/waiting.ts";
import { Bill } from "../bill.ts";
import { noteRequest, replyTo } from "../fates.ts";
import type { Findings } from "../findings.ts";
import { closePanes, untilReported } from "../listing.ts";
import { seeded } from "../random.ts";
import { laneOf, never, type Stage, setStage } from "../stage.ts";
import { checkFirstRequest, describe, firstReply } from "./conversations.ts";
import { isInterrupted, type Past, planRound, planSweep, type Round, type Turn } from "./plans.ts";
import { play } from "./play.ts";
import { checkRecords, checkTurn } from "./records.ts";

const SWEPT_AT_ONCE = 9;

/** Children end in every way over `rounds` rounds, with restarts among them, and later ones start from them. */
export async function soakRestarts(seed: string, rounds: number, findings: Findings) {
  let turns: Turn[] = [];
  const stage: Stage = await setStage(
    async (request) => {
      const turn = turns.find(({ id }) => id === laneOf(request));
      findings.check(turn, `a request came from no lane of this round: ${request.lastUser.slice(-80)}`);
      if (!turn) return never;
      noteRequest(turn);
      if (turn.requests === 1) checkFirstRequest(turn, request, findings);
      turn.lastRequest = request;
      await sleep(turn.thinkMs);
      return replyTo(turn, request, firstReply(turn), stage.register);
    },
    { isMasterFree: true },
  );
  const bill = new Bill(findings);
  const past: Past = { children: [], offered: [] };
  let pi = stage.startMaster();

  async function playAndCheck(round: Round) {
    findings.place = `round ${round.number} (${round.ending}${round.background ? ", background" : ""})`;
    turns = round.calls.flat();
    pi = await play(round, stage, pi);
    const { rows, results } = await untilReported(pi);
    for (const turn of turns) {
      turn.result = results.find(({ id }) => id === turn.id);
      // The master may have gone before it began the call.
      const isUnborn = isInterrupted(round) && turn.requests === 0 && !rows.some(({ id }) => id === turn.id);
      findings.check(turn.result || isUnborn, `${describe(turn)} has no result`);
      if (!turn.result) continue;
      checkTurn(turn, turn.result, round, stage.sandbox.project, bill, findings);
      past.children = [...past.children.filter((child) => turn.kind !== "continueFrom" || child !== turn.from), turn];
    }
    const keepsHandles = !["reload", "quit", "kill"].includes(round.ending);
    past.offered = turns.filter(
      ({ result, runtime }) => result?.continuationHandle && (keepsHandles || runtime === "pane"),
    );
    checkRecords(past.children, rows, results, findings);
    await bill.checkTotal(pi, stage.model);
    // This round's panes stay open, so that a child is also started from one that is alive.
    await closePanes(pi, turns);
  }

  try {
    let number = 1;
    for (; number <= rounds && findings.faults.length === 0; number++) {
      const round = planRound(seeded(`${seed} restarts ${number}`), number, past);
      findings.count(`rounds: ${round.ending}`);
      await playAndCheck(round);
    }
    const unswept = [...past.children];
    findings.count("children", unswept.length);
    while (unswept.length > 0 && findings.faults.length === 0)
      await playAndCheck(planSweep(number++, unswept.splice(0, SWEPT_AT_ONCE)));
    await closePanes(pi);
    await bounded("Quitting", 30, pi.stop());
    await stage.checkNothingLeft(findings, { hadKills: true });
  } finally {
    await stage.close();
  }
}
