import type { Identity } from "../contract/identity.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import type { ChildRecord } from "../storage/child-record.ts";
import { backdate, NewSession, sessionFolderOf, timeBehind } from "../storage/sessions/session-file.ts";
import type { KnownChild } from "./known-child.ts";

export interface Enrolment {
  record: ChildRecord;
  /** Writes its session file, unless that is there. It waits until the child starts, so that no empty one is left. */
  openSession(cwd: string): void;
}

/** The time at which to keep a session file that is in the project's list. */
export const sessionTime = ({ session }: ChildRecord, child: KnownChild, master: Master): number | undefined =>
  session.file.startsWith(child.folder.path) ? undefined : (timeBehind(master) ?? 0);

/** Gives a new child its record and its session. It writes nothing. */
export function enrol(
  { origin, launch, heading }: LanePlan,
  identity: Identity,
  child: KnownChild,
  more: { run: string | undefined; copy: string | undefined },
  master: Master,
): Enrolment {
  const { run, copy } = more;
  // `pi -c` must never find a child, and with no saved master a child would be all that it found.
  const isListed = launch.runtime !== "pane" && run === undefined && timeBehind(master) !== undefined;
  const session = new NewSession(master, isListed ? sessionFolderOf(master) : child.folder.path);
  const seed = origin.kind === "copy" && copy ? origin.from.record.copy : undefined;
  const record: ChildRecord = {
    version: 1,
    id: heading.id,
    runtime: launch.runtime,
    identity,
    session: { id: session.id, file: session.file },
    ...(copy && { copy }),
    ...(seed && { seed: { copy: seed } }),
    ...(run && { run }),
  };
  let isOpen = false;
  const openSession = (cwd: string): void => {
    if (isOpen) return;
    session.write(cwd, origin.kind === "copy" ? origin.entries : []);
    if (isListed) backdate(session.file, timeBehind(master) ?? 0);
    isOpen = true;
  };
  return { record, openSession };
}
