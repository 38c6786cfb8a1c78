import { laneResult } from "../contract/lane-result.ts";
import { STRUCTURED_TEXT_BYTES } from "../contract/limits.ts";
import type { LaneResult, TurnReport } from "../contract/result.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import type { TurnJournal } from "../storage/journal/turn-journal.ts";
import { headBytes, messageOf } from "../text/plain.ts";
import type { Caller } from "./caller.ts";
import type { KnownChild } from "./known-child.ts";
import type { Ledger } from "./ledger.ts";
import type { Outbox } from "./outbox.ts";
import type { Registry } from "./registry.ts";

/** Where the end of a lane is recorded. */
export interface Books {
  master: Master;
  registry: Registry;
  outbox: Outbox;
  ledger: Ledger;
}

interface EndedLane {
  plan: LanePlan;
  child: KnownChild;
  caller: Caller;
  journal: TurnJournal;
  report: TurnReport;
  /** Whether the child was given its task. */
  hasBegun: boolean;
}

function offerAfter({ plan: { origin, launch }, report, hasBegun }: EndedLane): KnownChild["offer"] {
  if (report.status === "succeeded") return { field: "continueFrom", settings: launch.settings };
  if (report.status === "timed_out") return { field: "resume", settings: launch.settings };
  // If nothing was written to its session, a handle goes back as it was.
  return !hasBegun && origin.kind === "later turn" ? origin.of.offer : undefined;
}

/** Offers the child's handle, saves its result or else keeps it in memory, and books its cost. */
export function recordEnd(lane: EndedLane, { master, registry, outbox, ledger }: Books): LaneResult {
  const { plan, child, caller, journal, report } = lane;
  const { heading } = plan;
  const id = outbox.deliveryId(child.handle, journal.turnId);
  registry.offer(child, offerAfter(lane), caller.kind === "script" ? caller.signal : undefined);
  child.unsaved = undefined;
  try {
    journal.complete(heading, report, master.agentDir);
  } catch (error) {
    registry.follow(child);
    child.saved.abandonTurn();
    heading.notes = [...heading.notes, `This result could not be saved: ${messageOf(error)}`];
    child.unsaved = laneResult(heading, { ...report, finalText: headBytes(report.finalText, STRUCTURED_TEXT_BYTES) });
    if (caller.kind === "delivery")
      outbox.post({ id, wake: journal.by === "master", source: { result: child.unsaved } });
  }
  child.turn = undefined;
  const result = child.present(laneResult(heading, report));
  if (caller.kind !== "delivery") ledger.book(result, id);
  registry.refresh(child);
  return result;
}
