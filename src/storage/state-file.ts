import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { LaneHeading, LaneResult, TurnReport } from "../contract/result.ts";
import { Stamp, Starter } from "./journal/records.ts";
import { readJsonFile } from "./json-file.ts";

const STATE_VERSION = 1;

/** What the master has read of one child's journal. */
const ChildState = Type.Object({
  cursor: Type.Number(),
  /** Of its latest turn. */
  heading: Type.Optional(LaneHeading),
  /** A turn with no completion yet. */
  open: Type.Optional(
    Type.Object({
      turnId: Type.String(),
      by: Starter,
      ts: Type.Number(),
      report: TurnReport,
      /** The master that runs it. A pane has none. */
      owner: Type.Optional(Stamp),
    }),
  ),
  /** What a pane is asking a person, in a turn or outside one. */
  question: Type.Optional(Type.String()),
  /** Where each completion is in the journal. */
  turns: Type.Array(
    Type.Object({
      turnId: Type.String(),
      start: Type.Number(),
      end: Type.Number(),
      cost: Type.Number(),
      durationMs: Type.Number(),
      status: Type.Optional(TurnReport.properties.status),
      isDoubtful: Type.Optional(Type.Boolean()),
      endedAt: Type.Optional(Type.Number()),
    }),
  ),
});
export type ChildState = Static<typeof ChildState>;

/** Something that the master's session has yet to receive. */
const Intent = Type.Object({
  id: Type.String(),
  wake: Type.Boolean(),
  source: Type.Union([
    Type.Object({ handle: Type.String(), turnId: Type.String() }),
    /** A result that its journal could not take. */
    Type.Object({ result: LaneResult }),
    /** A workflow's summary. */
    Type.Object({ text: Type.String(), details: Type.Object({}) }),
  ]),
  /** It says that a run was interrupted, and is sent only if the master dies before replacing it. */
  ifInterrupted: Type.Optional(Type.Boolean()),
});
export type Intent = Static<typeof Intent>;

const State = Type.Object({
  version: Type.Literal(STATE_VERSION),
  children: Type.Record(Type.String(), ChildState),
  intents: Type.Array(Intent),
  receipts: Type.Array(Type.String()),
});
export type State = Static<typeof State>;

/**
 * A file that this version cannot read is left as it is, and the next name is used.
 * Journals and the session's own receipts are enough to rebuild the state without repeating a result.
 */
export function openState(folder: string): { file: string; state: State; unreadable: string[] } {
  const unreadable: string[] = [];
  for (;;) {
    const file = join(folder, unreadable.length === 0 ? "state.json" : `state-${unreadable.length + 1}.json`);
    const empty: State = { version: STATE_VERSION, children: {}, intents: [], receipts: [] };
    const state = existsSync(file) ? readJsonFile(file, State) : empty;
    if (state) return { file, state, unreadable };
    unreadable.push(file);
  }
}
