import { type Static, type TProperties, Type } from "typebox";
import { choice } from "../../contract/choice.ts";
import { Command, LaneHeading, TurnReport } from "../../contract/result.ts";
import { Spending } from "../../contract/usage.ts";

export const JOURNAL_FILE = "events.ndjson";
export const JOURNAL_VERSION = 2;

/** Who started a turn. The master is not woken for a person's. */
export const Starter = choice(["master", "person"]);
export type Starter = Static<typeof Starter>;

const text = Type.Optional(Type.String());

const record = <Name extends string, Fields extends TProperties>(type: Name, fields: Fields) =>
  Type.Object({
    version: Type.Literal(JOURNAL_VERSION),
    // It names a file.
    eventId: Type.String({ pattern: "^[\\w-]+$" }),
    turnId: Type.String(),
    ts: Type.Number(),
    type: Type.Literal(type),
    ...fields,
  });

export const Stamp = Type.Object({ pid: Type.Integer({ minimum: 1 }), started: Type.String() });

const Completion = record("completion", {
  by: Starter,
  heading: LaneHeading,
  /** Its `finalText` is empty when there is a snapshot, and otherwise the head of the answer. */
  report: TurnReport,
  output: Type.Optional(Type.Object({ size: Type.Number(), sha256: Type.String() })),
  outputError: text,
  artifactPath: text,
});
export type Completion = Static<typeof Completion>;

export const JournalRecord = Type.Union([
  record("tool_activity", {
    activity: text,
    file: text,
    /** A shell command that has begun, and the latest that have ended. */
    command: text,
    commands: Type.Optional(Type.Array(Command)),
    /** What a pane is waiting for, until its next activity. */
    waiting: text,
    usageByModel: Type.Optional(Spending),
    by: Type.Optional(Starter),
  }),
  record("turn_started", { by: Starter, heading: LaneHeading, owner: Type.Optional(Stamp) }),
  /** Without a question, the wait is over. */
  record("needs_input", { question: text }),
  Completion,
  /** A caller that waited has had the result, so it is not delivered. */
  record("taken", {}),
  record("process_exited", { cause: Type.String() }),
]);
export type JournalRecord = Static<typeof JournalRecord>;
