import type { AgentToolResult } from "@earendil-works/pi-agent-core";
import { isLive, type LaneResult } from "../contract/result.ts";
import { type Entry, findEntry, focusEntry, listing, roster, stopEntry } from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { presentRun } from "../report/run-result.ts";
import { counted, oneLine } from "../text/plain.ts";
import type { AgentsRequest } from "./declarations.ts";

const ACTIVITY_SHOWN = 8;

const plain = (text: string): AgentToolResult<object> => ({ content: [{ type: "text", text }], details: {} });

function turnIdOf({ row, child }: Entry, turn: string | undefined): string | undefined {
  const turns = child?.saved.state.turns ?? [];
  if (turn === undefined) return turns.at(-1)?.turnId;
  const found = turns.find(({ turnId }) => turnId === turn) ?? turns[Number(turn) - 1];
  if (!found)
    throw new Error(
      `${row.id} has no turn "${oneLine(turn, 40)}". It has ${counted(turns.length, "finished turn")}, numbered from 1.`,
    );
  return found.turnId;
}

/** The turn under way, or a finished one. Reading a finished one is its delivery. */
function read(services: Services, entry: Entry, turn: string | undefined): AgentToolResult<object> {
  const { row, lane, child, run } = entry;
  if (run) return { ...plain(run.describe()), details: { deliveryIds: isLive(run.state) ? [] : [run.handle] } };
  const present = (result: LaneResult, title: string, more: object = {}): AgentToolResult<object> => {
    const { text, details } = presentRun([child?.withAttach(result) ?? result], services.master.agentDir, { title });
    return { content: [{ type: "text", text }], details: { ...details, ...more } };
  };
  const live = turn === undefined ? (lane?.view() ?? child?.live()) : undefined;
  if (live) {
    const activity = live.activity.slice(-ACTIVITY_SHOWN).map((call) => `- ${oneLine(call)}`);
    const title = [`${row.id} is ${row.state}: ${oneLine(row.doing ?? "waiting")}`, ...activity].join("\n");
    return present({ ...live, finalText: "" }, title);
  }
  const turnId = turnIdOf(entry, turn);
  const { result, deliveryIds } =
    (turnId !== undefined && services.background?.deliveries.collect(row.handle, turnId)) || {};
  if (!result || !child) return plain(`${row.id} has no saved turn.`);
  const { turns } = child.saved.state;
  const title = `Turn ${turns.findIndex((each) => each.turnId === turnId) + 1} of ${turns.length}. Quoted lines are child output.`;
  return present(result, title, { deliveryIds });
}

export async function manageAgents(
  services: Services,
  { action, handle, turn }: AgentsRequest,
): Promise<AgentToolResult<object>> {
  const entries = await roster(services);
  if (action === "list") return plain(listing(entries));
  const entry = findEntry(entries, handle?.trim());
  if (action === "focus") return plain(await focusEntry(entry));
  if (action === "read") return read(services, entry, turn);
  const wasBusy = entry.child?.isBusy;
  await stopEntry(services, entry, "The master stopped it.");
  return wasBusy ? read(services, { ...entry, lane: undefined }, undefined) : plain(`${entry.row.id} is stopped.`);
}
