import type { LaneResult } from "../../../src/contract/result.ts";
import type { Random } from "../random.ts";
import type { Change, Edit } from "./edits.ts";
import { FOLDERS } from "./repository.ts";

export interface Writer extends Change {
  /** Its model refuses to go on once the edits are made. */
  fails: boolean;
  thinkMs: number;
  /** Its command has run to the end, so from now on its work must be somewhere. */
  hasEdited?: boolean;
  sawHalfSaved?: boolean;
  hasLanded?: boolean;
  result?: LaneResult;
}

export interface Round {
  number: number;
  writers: Writer[];
  runtime: string;
  background: boolean;
  /** The first is made while the writers work, and the others while their work lands. */
  mastersEdits: Edit[];
  trouble: "none" | "kill" | "full disk" | "size limit";
  /** It strikes some way into this step. */
  step: "copying" | "answering" | "applying";
}

/** Troubles take turns, so that a short run meets each. */
const TROUBLES = ["kill", "none", "full disk", "kill", "full disk"] as const;

export function planRound(random: Random, number: number, hasDisks: boolean): Round {
  const planned = TROUBLES[(number - 1) % TROUBLES.length] ?? "none";
  const trouble = planned === "full disk" && !hasDisks ? "size limit" : planned;
  const step = random.weighted({ copying: 1, answering: 2, applying: 3 });
  // A pane has the limits of its multiplexer, not of its master.
  const runtime = random.weighted({ process: 2, "in-process": 3, pane: trouble === "size limit" ? 0 : 1 });
  const background = trouble === "none" || runtime === "pane" || random.percent(50);
  const placeOr = (own: string) => (random.percent(30) ? "contested" : own);
  const writers = FOLDERS.map((folder) => ({
    id: `w${number}-${folder}`,
    folder,
    place: placeOr(folder),
    isBig: trouble === "size limit" && random.percent(60),
    fails: random.percent(10),
    thinkMs: random.below(200),
  }));
  // Pi's own edit tool empties a file if it is killed or finds no room, so trouble waits until that is done.
  const edits = trouble === "none" ? 4 : Number(background && step !== "copying");
  const mastersEdits = Array.from({ length: edits }, (_, at) => ({
    id: `w${number}-m${at}`,
    place: placeOr("master"),
  }));
  return { number, writers, runtime, background, mastersEdits, trouble, step };
}
