import { setTimeout as sleep } from "node:timers/promises";
import type { LaneResult } from "../../../src/contract/result.ts";
import type { Pi, PiEvent } from "../../harness/pi.ts";
import { bounded, eventually } from "../../harness/waiting.ts";
import { deliveriesIn } from "../receipts.ts";
import { never, type Stage } from "../stage.ts";
import { callsOf, type Round } from "./rounds.ts";

/** Under the shortest deadline, so that a stalled lane cannot pass by timing out. */
const STOP_SECONDS = 20;

function resultsIn(events: PiEvent[], mayLackDetails = false): LaneResult[] {
  return events.flatMap((event) => {
    if (event.type !== "tool_execution_end") return [];
    const { details, content } = event.result;
    if (!details?.results && !mayLackDetails) throw new Error(`A call failed: ${content[0].text}`);
    return details?.results ?? [];
  });
}

async function reloadUnder(started: LaneResult[], pi: Pi): Promise<LaneResult[]> {
  await bounded("A reload", STOP_SECONDS, pi.prompt("/soak-reload"));
  const delivered = async () =>
    deliveriesIn(await pi.entries()).filter(({ id }) => started.some((lane) => lane.id === id));
  await eventually(STOP_SECONDS, async () => (await delivered()).length >= started.length);
  const results = await delivered();
  if (results.length !== started.length) throw new Error(`${results.length} results for ${started.length} lanes`);
  return results;
}

/** Has the master make a round's calls, ends the round as planned, and gives the lanes' results. */
export async function play(round: Round, { masterReplies }: Stage, pi: Pi): Promise<LaneResult[]> {
  const { streamMs, ending, afterMs } = round;
  const pause = ending === "Esc in the call" && { pause: { after: '"goal"', until: never } };
  masterReplies.push({ calls: callsOf(round), streamMs, ...pause });
  // If Esc cut into the master's next reply, nobody could say how much of it Pi had read.
  if (ending === "Esc") masterReplies.push(never);
  const begun = pi.waitFor(({ type }) => type === (pause ? "message_update" : "tool_execution_start"));
  const events = pi.prompt("MASTER: go on.");
  await bounded("The master's reply", 60, Promise.race([begun, events]));

  if (ending === "runs out") {
    const stalls = round.calls.flat().filter(({ fate }) => fate === "stalls").length;
    return resultsIn(await bounded("A call", 60 + 35 * stalls, events));
  }
  await sleep(afterMs);
  if (ending === "reload") return reloadUnder(resultsIn(await bounded("A background call", 60, events)), pi);
  const [seen] = await bounded("A call after Esc", STOP_SECONDS, Promise.all([events, pi.abort()]));
  masterReplies.length = 0;
  return resultsIn(seen, true);
}
