import type { AgentToolResult } from "@earendil-works/pi-agent-core";
import { isLive, type LaneResult } from "../contract/result.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import { findChild, findEntry, focusChild, isChild, listing, roster, stopEntry } from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { presentRun } from "../report/run-result.ts";
import { counted, oneLine } from "../text/plain.ts";
import type { AgentsRequest } from "./parameters.ts";

const ACTIVITY_SHOWN = 8;

const plain = (text: string): AgentToolResult<object> => ({ content: [{ type: "text", text }], details: {} });

/** The turn under way, or a finished one. Reading a finished one is its delivery. */
function read({ master, background }: Services, child: KnownChild, turn: string | undefined): AgentToolResult<object> {
  const present = (result: LaneResult, title: string, more: object = {}): AgentToolResult<object> => {
    const { text, details } = presentRun([result], master.agentDir, { title });
    return { content: [{ type: "text", text }], details: { ...details, ...more } };
  };
  const live = turn === undefined ? child.live() : undefined;
  if (live) {
    const { state, doing = "waiting" } = child.row();
    const activity = live.activity.slice(-ACTIVITY_SHOWN).map((call) => `- ${oneLine(call)}`);
    return present({ ...live, finalText: "" }, [`${child.id} is ${state}: ${oneLine(doing)}`, ...activity].join("\n"));
  }
  const { turns } = child.saved.state;
  const found =
    turn === undefined ? turns.at(-1) : (turns.find(({ turnId }) => turnId === turn) ?? turns[Number(turn) - 1]);
  if (turn !== undefined && !found)
    throw new Error(
      `${child.id} has no turn "${oneLine(turn, 40)}". It has ${counted(turns.length, "finished turn")}, numbered from 1.`,
    );
  const result = child.resultOf(turn === undefined ? undefined : found?.turnId);
  if (!result) return plain(`${child.id} has no saved turn.`);
  if (!found || (turn === undefined && child.unsaved))
    return present(result, "Its latest turn. Quoted lines are child output.");
  const deliveryIds = background?.deliveries.collect(result, found.turnId) ?? [];
  return present(result, `Turn ${turns.indexOf(found) + 1} of ${turns.length}. Quoted lines are child output.`, {
    deliveryIds,
  });
}

export async function manageAgents(
  services: Services,
  { action, handle, turn }: AgentsRequest,
): Promise<AgentToolResult<object>> {
  const name = handle?.trim();
  if (action === "list") return plain(listing(await roster(services), "program"));
  if (action === "focus") return plain(await focusChild(await findChild(services, name)));
  const entry = await findEntry(services, name);
  const { id } = entry.row();
  if (action === "stop") {
    const wasBusy = isChild(entry) && entry.isBusy;
    const wasStopped = await stopEntry(services, entry, "The master stopped it.");
    if (!wasBusy) return plain(wasStopped ? `${id} is stopped.` : `${id} is not running.`);
  }
  if (isChild(entry)) return read(services, entry, action === "read" ? turn : undefined);
  return {
    ...plain(entry.describe()),
    details: { deliveryIds: isLive({ status: entry.row().state }) ? [] : [entry.handle] },
  };
}
