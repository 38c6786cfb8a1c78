import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { choice } from "../contract/choice.ts";
import { ChildSession, Identity } from "../contract/identity.ts";
import { RUNTIMES } from "../contract/profiles.ts";
import { LaneHeading } from "../contract/result.ts";
import { secretsAmong } from "../text/secrets.ts";
import { readJsonFile, writeJsonFile } from "./json-file.ts";

const text = Type.Optional(Type.String());

/** Who a child is, whatever its runtime and however it ended. Its turns are in the journal beside it. */
const ChildRecord = Type.Object({
  version: Type.Literal(1),
  id: Type.String(),
  runtime: choice(RUNTIMES),
  identity: Identity,
  session: ChildSession,
  /** The folder of its private copy of the tree. */
  copy: text,
  /** The copy of an earlier child, whose unlanded work its own began with. */
  seed: Type.Optional(Type.Object({ copy: Type.String() })),
  /** The ids of the changes that a person has undone. */
  undone: Type.Optional(Type.Array(Type.String())),
  /** The handle of the workflow run that started it. */
  run: text,
  duty: text,
  address: Type.Optional(Type.Unknown()),
  attachCommand: text,
});
export type ChildRecord = Static<typeof ChildRecord>;

/** Version 0.1.0 kept a record only for a pane. */
const PaneFile = Type.Object({
  version: Type.Literal(1),
  heading: LaneHeading,
  identity: Identity,
  session: ChildSession,
  address: Type.Optional(Type.Unknown()),
});

export const recordFile = (folder: string): string => join(folder, "child.json");

function fromPaneFile({ heading, identity, session, address }: Static<typeof PaneFile>): ChildRecord {
  const { id, duty, attachCommand } = heading;
  // That file held the configured settings too. They now come from the configuration at each opening.
  const { additionalArgs: _, ...own } = identity as Identity & { additionalArgs?: unknown };
  const env = Object.entries(own.env).filter(([name, value]) => secretsAmong({ [name]: value }).length === 0);
  return {
    version: 1,
    id,
    runtime: "pane",
    identity: { ...own, env: Object.fromEntries(env), ...(own.pin && { routeId: own.pin.masterSessionId }) },
    session,
    address,
    ...(duty && { duty }),
    ...(attachCommand && { attachCommand }),
  };
}

export function readRecord(folder: string): ChildRecord | undefined {
  const record = readJsonFile(recordFile(folder), ChildRecord);
  const pane = record ? undefined : readJsonFile(join(folder, "pane.json"), PaneFile);
  return pane ? fromPaneFile(pane) : record;
}

export function writeRecord(folder: string, record: ChildRecord): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // Like the journal, it is not flushed: every lane would wait for the disk.
  writeJsonFile(recordFile(folder), record, { fsync: false });
}
