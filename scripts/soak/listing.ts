import { setTimeout as sleep } from "node:timers/promises";
import type { LaneResult } from "../../src/contract/result.ts";
import type { Pi, PiEvent } from "../harness/pi.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { resultsIn } from "./receipts.ts";

/** Runs a `/dede` command, and gives what the person is told. */
export async function dede(pi: Pi, line: string) {
  const events = await bounded(`/dede ${line}`, 60, pi.prompt(`/dede ${line}`));
  const said = (event: PiEvent) =>
    event.type === "extension_ui_request" && event.method === "notify" ? event.message : [];
  return events.flatMap(said).join("\n");
}

/** The children as the person sees them. */
export async function listOf(pi: Pi, extent: "all" | "" = "all") {
  const rows = (await dede(pi, `list ${extent}`)).matchAll(/^(\S+) \((dede_\w+)\): ([^;]+); (.*(?:\n {2}.*)*)/gm);
  return [...rows].map(([, id = "", handle = "", state = "", facts = ""]) => ({
    id,
    handle,
    state,
    facts,
    isBusy: state === "queued" || state === "running",
  }));
}

export type Row = Awaited<ReturnType<typeof listOf>>[number];

/** Waits until no child is at work, and the session has the result of each one's latest turn. */
export async function untilReported(pi: Pi) {
  let rows: Row[] = [];
  let results: LaneResult[] = [];
  const isAtRest = await eventually(120, async () => {
    rows = await listOf(pi);
    return !rows.some(({ isBusy }) => isBusy) || sleep(100, false);
  });
  if (!isAtRest) throw new Error(`Still at work: ${JSON.stringify(rows.filter(({ isBusy }) => isBusy))}`);
  await eventually(20, async () => {
    results = resultsIn(await pi.entries());
    return rows.every((row) => results.some(({ id }) => id === row.id));
  });
  return { rows, results };
}

export async function closePanes(pi: Pi, except: { id: string }[] = []) {
  for (const { id, handle, state } of await listOf(pi))
    if (state.startsWith("idle") && !except.some((kept) => kept.id === id)) await dede(pi, `stop ${handle}`);
}

/** A pane whose master was killed just before it opened would count as starting for a minute. */
export async function stopUnopenedPanes(pi: Pi) {
  const unopened = async () => (await listOf(pi)).filter(({ state }) => state === "queued");
  await eventually(8, async () => (await unopened()).length === 0 || sleep(100, false));
  for (const { handle } of await unopened()) await dede(pi, `stop ${handle}`);
}
