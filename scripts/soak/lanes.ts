import { bounded } from "../harness/waiting.ts";
import { checkFlat, checkNoClaims, readMaster } from "./at-rest.ts";
import { Children } from "./children.ts";
import type { Findings } from "./findings.ts";
import { Outcomes } from "./outcomes.ts";
import { play } from "./play.ts";
import { seeded } from "./random.ts";
import { type Offer, planRound } from "./rounds.ts";
import { setStage } from "./stage.ts";

/** Other rounds follow at once, while the last one's children are still closing down. */
const ROUNDS_BETWEEN_RESTS = 4;

/** Part one: at least `lanes` lanes of every kind, in one master. */
export async function soakLanes(seed: string, lanes: number, findings: Findings) {
  let children: Children;
  const stage = await setStage((request) => children.reply(request));
  try {
    const pi = stage.startMaster();
    const outcomes = new Outcomes(findings);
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
      children = new Children(round.calls.flat(), findings, pi.pid);
      const results = await play(round, stage, pi);

      offers = [];
      for (const lane of children.lanes.values()) {
        const result = results.find(({ id }) => id === lane.id);
        outcomes.checkLane(lane, result, round.ending !== "runs out");
        const handle = result?.continuationHandle ?? result?.resumeHandle;
        if (!handle) continue;
        handles.add(handle);
        if (round.ending !== "reload")
          offers.push({ ...lane, handle, field: result?.resumeHandle ? "resume" : "continueFrom" });
      }
      await outcomes.checkTotal(pi, stage.model);
      if (number % ROUNDS_BETWEEN_RESTS !== 0 && !isDone()) continue;

      await bounded("A refusal", 60, checkNoClaims(stage, pi, [...handles], findings));
      handles.clear();
      for (const { handle } of offers) handles.add(handle);
      await stage.checkNothingLeft(findings, pi);
      readings.push(await readMaster(pi));
    }
    const [first, last] = [readings[0], readings.at(-1)];
    if (first && last) checkFlat(first, last, findings);
    await bounded("Quitting", 30, pi.stop());
    findings.check(pi.stderr === "", `the master wrote: ${pi.stderr}`);
    await stage.checkNothingLeft(findings);
  } finally {
    await stage.close();
  }
}
