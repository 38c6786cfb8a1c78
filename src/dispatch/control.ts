import type { BackgroundChild } from "../background/background-child.ts";
import type { ChildRow } from "../contract/child-row.ts";
import { isLive } from "../contract/result.ts";
import type { Lane } from "../delegation/lane.ts";
import { lazily } from "../host/lazily.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";
import type { WorkflowRun } from "../workflow/workflow-run.ts";
import type { Services } from "./services.ts";

/** Anything that a person or the master can name. `lane` is a turn under way in this process. */
export interface Entry {
  row: ChildRow;
  lane?: Lane | undefined;
  child?: BackgroundChild;
  run?: WorkflowRun;
}

const FINISHED_LISTED = 12;

const isActive = ({ row, child }: Entry): boolean =>
  (row.state !== "closed" && row.state !== "idle") || Boolean(child?.pane && child.liveness !== "dead");

/** Oldest first. */
export async function roster(services: Services): Promise<Entry[]> {
  const { lanes, lineages } = await services.delegation();
  const live = new Map([...lanes].filter((lane) => isLive(lane.report)).map((lane) => [lane.handle, lane]));
  const laneRow = (lane: Lane): ChildRow => {
    const { id, runtime, status, doing, durationMs, usage } = lane.view();
    return {
      id,
      runtime,
      durationMs,
      handle: lane.handle,
      state: status === "queued" ? status : "running",
      cost: usage.cost.total,
      ...(doing && { doing }),
    };
  };
  const children = [...(services.background?.tracker.children.values() ?? [])].map((child): Entry => {
    if (child.watch) services.background?.tracker.refresh(child);
    const lane = live.get(child.handle);
    live.delete(child.handle);
    return {
      child,
      lane,
      row: lane && !child.lane ? laneRow(lane) : child.row(Boolean(lineages.fieldFor(child.handle))),
    };
  });
  return [
    ...children,
    ...[...services.workflows.values()].map((run) => ({ run, row: run.row() })),
    ...[...live.values()].map((lane) => ({ lane, row: laneRow(lane) })),
  ];
}

/** By handle, or by lane id when only one active child has it, or else the latest that had it. */
export function findEntry(entries: Entry[], name: string | undefined): Entry {
  const named = entries.filter(({ row }) => row.handle === name || row.id === name);
  const active = named.filter(isActive);
  const list = (some: Entry[]): string =>
    some
      .slice(-20)
      .map(({ row }) => `${row.id} (${row.handle})`)
      .join(", ") || "none";
  if (active.length > 1) throw new Error(`Several children are called ${name}. Give a handle: ${list(active)}.`);
  const entry = active[0] ?? named.at(-1);
  if (entry) return entry;
  throw new Error(`${name ? `No child is called "${oneLine(name, 60)}"` : "Name a child"}. Known: ${list(entries)}.`);
}

function describe({ row, child }: Entry): string {
  const { duty, attachCommand } = child?.pane?.heading ?? {};
  const turns = child ? [counted(child.saved.state.turns.length, "finished turn")] : [];
  const facts = [row.runtime, ...turns, formatDuration(row.durationMs), formatCost(row.cost)];
  return [
    `${row.id} (${row.handle}): ${row.state}; ${facts.join(", ")}`,
    duty && `  duty: ${oneLine(duty, 256)}`,
    row.doing && `  ${row.state === "needs input" ? "asks" : "now"}: ${oneLine(row.doing, 160)}`,
    attachCommand && child?.liveness !== "dead" && `  attach: ${attachCommand}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** Every active child and every specialist, and the latest of the rest. */
export function listing(entries: Entry[]): string {
  const older = entries
    .filter((entry) => !isActive(entry) && !entry.child?.pane?.heading.duty)
    .slice(0, -FINISHED_LISTED);
  const shown = entries.filter((entry) => !older.includes(entry)).map(describe);
  if (older.length > 0) shown.unshift(`(${counted(older.length, "older child", "older children")} not shown)`);
  return shown.join("\n") || "There are no children.";
}

export async function stopEntry(services: Services, { row, lane, child, run }: Entry, reason: string): Promise<void> {
  if (run) await run.stop();
  else if (child && child.liveness !== "dead") await services.background?.stop(child, reason);
  else lane?.stop(reason);
  if (child?.liveness === "unknown") throw new Error(`The process of ${row.id} cannot be identified. Close its pane.`);
}

export async function focusEntry({ row, child }: Entry): Promise<string> {
  if (!child?.pane) throw new Error(`${row.id} is not in a pane.`);
  if (child.liveness === "dead") throw new Error(`The pane of ${row.id} is closed. A follow-up reopens it.`);
  const { showPane } = await lazily(() => import("../background/panes/pane-process.ts"));
  const outcome = (await showPane(child.pane)) ? `${row.id} is in focus.` : `No terminal could be moved to ${row.id}.`;
  return `${outcome} Attach with: ${child.pane.heading.attachCommand}`;
}
