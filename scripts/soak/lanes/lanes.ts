import { bounded } from "../../harness/waiting.ts";
import { Bill } from "../bill.ts";
import type { Findings } from "../findings.ts";
import { seeded } from "../random.ts";
import { setStage } from "../stage.ts";
import { checkFlat, checkNoClaims, readMaster } from "./at-rest.ts";
import { Children } from "./children.ts";
import { checkOutcome } from "./outcomes.ts";
import { play } from "./play.ts";
import { type Offer, planRound } from "./rounds.ts";

/** Other rounds follow at once, while the last one's children are still closing down. */
const ROUNDS_BETWEEN_RESTS = 4;

/** At least `lanes` lanes of every kind, in one master. */
export async function soakLanes(seed: string, lanes: number, findings: Findings) {
  let children: Children;
  const stage = await setStage((request) => children.reply(request));
  try {
    const pi = stage.startMaster();
    const bill = new Bill(findings);
    const readings = [];
    const handles = new Set<string>();
    let offers: Offer[] = [];
    const isDone = () => (findings.counts.lanes ?? 0) >= lanes || findings.faults.length >= 20;

    for (let number = 1; !isDone(); number++) {
      // Timing decides which handles a round leaves, so each round draws afresh and a difference does not spread.
      const round = planRound(seeded(`${seed} round ${number}`), number, offers);
      findings.place = `round ${number} (${round.ending})`;
      findings.count(`rounds: ${round.ending}`);
      if (round.streamMs > 0) findings.count("rounds streamed");
      children = new Children(round.calls.flat(), findings, stage.register);
      const results = await play(round, stage, pi);

      offers = [];
      for (const lane of children.lanes.values()) {
        const result = results.find(({ id }) => id === lane.id);
        checkOutcome(lane, result, round.ending !== "runs out", bill, findings);
        const handle = result?.continuationHandle ?? result?.resumeHandle;
        if (!handle) continue;
        handles.add(handle);
        if (round.ending !== "reload")
          offers.push({ ...lane, handle, field: result?.resumeHandle ? "resume" : "continueFrom" });
      }
      await bill.checkTotal(pi, stage.model);
      if (number % ROUNDS_BETWEEN_RESTS !== 0 && !isDone()) continue;

      await bounded("A refusal", 60, checkNoClaims(stage, pi, [...handles], findings));
      handles.clear();
      for (const { handle } of offers) handles.add(handle);
      await stage.checkNothingLeft(findings, { master: pi });
      readings.push(await readMaster(pi));
    }
    checkFlat(readings, findings);
    await bounded("Quitting", 30, pi.stop());
    findings.check(pi.stderr === "", `the master wrote: ${pi.stderr}`);
    await stage.checkNothingLeft(findings);
  } finally {
    await stage.close();
  }
}
