import type { Fate } from "../fates.ts";
import type { Random } from "../random.ts";
import { markOf } from "../register.ts";
import { delegateCall, goalOf } from "../stage.ts";

/** What stays the same for a child's whole life. */
export interface Traits {
  runtime: string;
  writes: boolean;
  model: string;
}

export interface LanePlan extends Traits {
  id: string;
  fate: Fate;
  kind: "isolated" | "fork" | "continueFrom" | "resume";
  thinkMs: number;
  handle?: string;
}

export interface Offer extends Traits {
  handle: string;
  field: "continueFrom" | "resume";
}

export interface Round {
  calls: LanePlan[][];
  streamMs: number;
  ending: "runs out" | "Esc in the call" | "Esc" | "reload";
  /** From the start of the first call to an Esc or a reload. */
  afterMs: number;
}

interface Room {
  runtime: string;
  mayWrite: boolean;
  /** The weight of that fate, beside about 100 for the others. */
  stalls: number;
}

function planLane(random: Random, id: string, { runtime, mayWrite, stalls }: Room, offer?: Offer): LanePlan {
  const kind = offer?.field ?? random.weighted({ isolated: 2, fork: 1 });
  const kills = runtime === "process" && !offer ? 10 : 0;
  const fates = { answers: 70, retries: 10, refused: 6, "cut off": 4, stalls };
  return {
    id,
    kind,
    runtime,
    fate: random.weighted({ ...fates, "killed waiting": kills, "killed mid-reply": kills }),
    writes: offer?.writes ?? (mayWrite && random.percent(35)),
    model: offer?.model ?? (kind === "isolated" && random.percent(40) ? "anth/cheap" : "anth/huge"),
    thinkMs: random.below(200),
    ...(offer && { handle: offer.handle }),
  };
}

/** One turn of the master. It takes the handles that it uses out of `offers`. */
export function planRound(random: Random, number: number, offers: Offer[]): Round {
  const ending = random.weighted({ "runs out": 14, "Esc in the call": 1, Esc: 3, reload: 2 });
  // A stall gives Esc something to stop, and otherwise costs 30 s.
  const stalls = ending === "runs out" ? 1 : 50;
  const calls = Array.from({ length: 1 + random.below(3) }, (_, call) => {
    const id = (at: number) => `r${number}-c${call}-l${at}`;
    const late = offers.findIndex(({ field }) => field === "resume");
    if (late >= 0)
      return offers
        .splice(late, 1)
        .map((offer) => planLane(random, id(0), { ...offer, mayWrite: true, stalls }, offer));

    const runtime = random.weighted({ process: 1, "in-process": 1 });
    const lanes: LanePlan[] = [];
    for (let left = 1 + random.below(3); left > 0; left--) {
      const mayWrite = !lanes.some(({ writes }) => writes);
      const fit = offers.findLastIndex((offer) => offer.runtime === runtime && (mayWrite || !offer.writes));
      const [offer] = random.percent(30) && fit >= 0 ? offers.splice(fit, 1) : [];
      lanes.push(planLane(random, id(lanes.length), { runtime, mayWrite, stalls }, offer));
    }
    return lanes;
  });
  // Pi reloads only while it is idle, so these lanes are in the background, and none may wake it.
  if (ending === "reload") for (const lane of calls.flat()) lane.fate = "stalls";
  return { calls, ending, streamMs: random.percent(50) ? random.below(1000) : 0, afterMs: random.below(1500) };
}

function fieldsOf({ id, kind, handle, writes, model, fate }: LanePlan) {
  const turn = { id, goal: goalOf(id), ...(fate === "stalls" && { timeoutSeconds: 30 }) };
  if (handle) return { ...turn, [kind]: handle };
  const env = fate.startsWith("killed") ? markOf(id) : {};
  return { profile: writes ? "worker" : "scout", contextMode: kind, model, ...env, ...turn };
}

export const callsOf = ({ calls, ending }: Round) =>
  calls.map((lanes) =>
    delegateCall(lanes.map(fieldsOf), { runtime: lanes[0]?.runtime, background: ending === "reload" }),
  );
