import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isLive, type LaneResult, type RunDetails } from "../../src/contract/result.ts";
import { costOf } from "../harness/catalogue.ts";
import type { Findings } from "./findings.ts";
import { answerOf, REPLY_USAGE } from "./stage.ts";

export interface Expected {
  /** A background lane dies with its master, unless its completion was in its journal by then. */
  outcome: "answered" | "interrupted";
  /** How many of its two replies must be paid for. */
  replies: number;
}

export function deliveriesIn(entries: SessionEntry[]) {
  return entries.flatMap((entry) => {
    if (entry.type !== "custom_message" || entry.customType !== "dede-result") return [];
    const { results, deliveryIds = [] } = entry.details as RunDetails;
    return results.map((result, at) => ({ ...result, deliveryId: deliveryIds[at] }));
  });
}

/** The results of ended turns, whether a call returned them or they were delivered. */
export function resultsIn(entries: SessionEntry[]): LaneResult[] {
  const returned = entries.flatMap((entry) => {
    if (entry.type !== "message" || entry.message.role !== "toolResult") return [];
    return (entry.message.details as RunDetails | undefined)?.results ?? [];
  });
  return [...returned, ...deliveriesIn(entries)].filter((result) => !isLive(result));
}

export function hasAll(entries: SessionEntry[], expected: Map<string, Expected>) {
  const delivered = new Set(deliveriesIn(entries).map(({ id }) => id));
  return [...expected.keys()].every((id) => delivered.has(id));
}

/** Every lane so far is checked each time, because any later start could repeat one. */
export function checkReceipts(entries: SessionEntry[], expected: Map<string, Expected>, findings: Findings) {
  const deliveries = deliveriesIn(entries);
  const booked = entries.filter((entry) => entry.type === "usage");
  findings.check(deliveries.length === expected.size, `${deliveries.length} results for ${expected.size} lanes`);
  findings.check(booked.length === expected.size, `${booked.length} costs for ${expected.size} lanes`);
  for (const [id, { outcome, replies }] of expected) {
    const [result, ...repeats] = deliveries.filter((each) => each.id === id);
    findings.check(result && repeats.length === 0, `${id} is in the session ${result ? repeats.length + 1 : 0} times`);
    if (!result) continue;
    const { status, finalText, errorMessage = "", deliveryId } = result;
    const isRight =
      outcome === "answered"
        ? status === "succeeded" && finalText === answerOf(id)
        : status === "failed" && errorMessage.startsWith("Interrupted");
    findings.check(isRight, `${id} was ${outcome}, but is ${status}: ${errorMessage || finalText}`);
    const due = replies * costOf("huge", REPLY_USAGE);
    const cost = booked.reduce((sum, { note, usage }) => sum + (note === deliveryId ? usage.cost.total : 0), 0);
    findings.check(Math.abs(cost - due) < 1e-9, `${id} cost $${due}, and $${cost} was counted`);
  }
}
