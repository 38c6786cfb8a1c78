import type { LaneResult } from "../../../src/contract/result.ts";
import type { ModelRequest } from "../../harness/model.ts";
import { type Fate, type Tally, UNASKED } from "../fates.ts";
import type { Random } from "../random.ts";
import { markOf } from "../register.ts";
import { delegateCall, goalOf } from "../stage.ts";

const RUNTIMES = ["process", "in-process", "pane"];
const MODELS = ["anth/huge", "anth/cheap", "resp/main", "resp/cheap", "comp/main", "comp/cheap"];
/** Such a round waits out 30 seconds. */
const ROUNDS_BETWEEN_DEADLINES = 20;

/** One turn of a child. */
export interface Turn extends Tally {
  kind: "isolated" | "fork" | "startFrom" | "continueFrom";
  from?: Turn;
  round: number;
  runtime: string;
  profile: string;
  lastRequest?: ModelRequest;
  result?: LaneResult;
  /** In the words of the soak's counts. */
  ended?: string;
}

export interface Round {
  number: number;
  calls: Turn[][];
  background: boolean;
  ending: "runs out" | "deadline" | "Esc" | "stop" | "reload" | "quit" | "kill";
  /** The interruption comes `afterMs` after this many of the children's requests, or once they make no more. */
  afterRequests: number;
  afterMs: number;
}

/** The children so far, each by its latest turn. */
export interface Past {
  children: Turn[];
  /** Those that `continueFrom` still takes. */
  offered: Turn[];
}

export const isInterrupted = ({ ending }: Pick<Round, "ending">) => ending !== "runs out" && ending !== "deadline";

function chooseFate(random: Random, turn: Omit<Turn, "fate">, round: Pick<Round, "ending">): Fate {
  const stalls = turn.profile === "worker" && random.percent(60) ? "runs a long command" : "stalls";
  if (round.ending === "deadline" || (isInterrupted(round) && random.percent(55))) return stalls;
  const kills = turn.runtime === "in-process" || turn.kind === "continueFrom" ? 0 : 2;
  const fates = { answers: 7, retries: 1, refused: 2, "cut off": 1 };
  return random.weighted({ ...fates, "killed waiting": kills, "killed mid-reply": kills });
}

function chooseOrigin(random: Random, runtime: string, past: Past, earlier: Turn[]): Pick<Turn, "kind" | "from"> {
  const isFree = (child: Turn) => !earlier.some(({ from }) => from === child);
  const isContinued = (child: Turn) => earlier.some(({ from, kind }) => from === child && kind === "continueFrom");
  const offer = past.offered.find((child) => child.runtime === runtime && child.profile !== "worker" && isFree(child));
  if (offer && random.percent(40)) return { kind: "continueFrom", from: offer };
  // The latest children make long chains, and the others have been through more restarts.
  const from = random.among(past.children.slice(random.percent(50) ? -4 : 0));
  if (from && !isContinued(from) && random.percent(65)) return { kind: "startFrom", from };
  return { kind: random.weighted({ isolated: 1, fork: 1 }) };
}

/** `earlier` are the turns that its round has so far. */
function planTurn(random: Random, runtime: string, round: Omit<Round, "calls">, past: Past, earlier: Turn[]): Turn {
  const { kind, from } = chooseOrigin(random, runtime, past, earlier);
  const keeps = () => kind === "continueFrom" || random.percent(60);
  const profile = from && keeps() ? from.profile : random.weighted({ scout: 2, reviewer: 1, worker: 3 });
  const model = from && keeps() ? from.model : String(random.among(kind === "fork" ? MODELS.slice(0, 1) : MODELS));
  const hasWriter = earlier.some((other) => other.profile === "worker");
  const turn = {
    id: `r${round.number}-l${earlier.length}`,
    round: round.number,
    kind,
    from,
    runtime,
    model,
    profile: profile === "worker" && hasWriter ? "scout" : profile,
    thinkMs: random.below(60),
    ...UNASKED,
  };
  return { ...turn, fate: chooseFate(random, turn, round) };
}

export function planRound(random: Random, number: number, past: Past): Round {
  const isDeadline = number % ROUNDS_BETWEEN_DEADLINES === ROUNDS_BETWEEN_DEADLINES / 2;
  const ending = random.weighted({ "runs out": 4, Esc: 2, stop: 1, reload: 1, quit: 3, kill: 5 });
  const round = {
    number,
    ending: isDeadline ? ("deadline" as const) : ending,
    // Pi takes a reload only while it is idle.
    background: ending === "reload" || (ending !== "Esc" && random.percent(35)),
    afterRequests: random.percent(40) ? Number.POSITIVE_INFINITY : random.below(8),
    afterMs: random.below(300),
  };
  const runtimes = isDeadline ? RUNTIMES : RUNTIMES.filter(() => random.percent(50));
  const calls: Turn[][] = [];
  for (const runtime of runtimes.length > 0 ? runtimes : ["in-process"]) {
    const lanes: Turn[] = [];
    calls.push(lanes);
    const count = isDeadline ? 1 : 1 + random.below(runtime === "pane" ? 2 : 3);
    while (lanes.length < count) lanes.push(planTurn(random, runtime, round, past, calls.flat()));
  }
  return { ...round, calls };
}

/** Starts from each of these children in the quickest way. */
export function planSweep(number: number, children: Turn[]): Round {
  const calls = children.map((from, at): Turn[] => {
    const { model, profile } = from;
    const id = `r${number}-l${at}`;
    const quickly = { runtime: "in-process", fate: "answers", thinkMs: 0 } as const;
    return [{ id, round: number, kind: "startFrom", from, model, profile, ...quickly, ...UNASKED }];
  });
  return { number, calls, background: false, ending: "runs out", afterRequests: 0, afterMs: 0 };
}

/** What a turn keeps of the earlier child's is left unsaid. */
function fieldsOf({ id, kind, from, model, profile, fate }: Turn, { ending }: Round) {
  return {
    id,
    goal: goalOf(id),
    ...(from ? { [kind]: from.result?.handle } : { contextMode: kind }),
    ...(model !== from?.model && { model }),
    ...(profile !== from?.profile && { profile }),
    ...(fate.startsWith("killed") && markOf(id)),
    ...(ending === "deadline" && { timeoutSeconds: 30 }),
  };
}

export const callsOf = (round: Round) =>
  round.calls.map((turns) =>
    delegateCall(
      turns.map((turn) => fieldsOf(turn, round)),
      { runtime: turns[0]?.runtime, background: round.background },
    ),
  );
