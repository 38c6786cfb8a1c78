import type { Call, LaneRequest } from "../contract/call.ts";
import type { ChildRow } from "../contract/child-row.ts";
import { TEXT_BYTES } from "../contract/limits.ts";
import { isLive } from "../contract/result.ts";
import { KnownChild } from "../delegation/known-child.ts";
import { nameList } from "../delegation/registry.ts";
import { lazily } from "../host/lazily.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";
import { dispatch } from "./dispatch.ts";
import type { Run, Services } from "./services.ts";

/** Anything that a person or the master can name. */
export type Entry = KnownChild | Run;

const FINISHED_LISTED = 20;

export const isChild = (entry: Entry): entry is KnownChild => entry instanceof KnownChild;
const isActive = (entry: Entry): boolean => (isChild(entry) ? entry.isActive : isLive({ status: entry.row().state }));

/** Oldest first. A workflow comes after its agents. */
export async function roster(services: Services): Promise<Entry[]> {
  const { registry } = await services.delegation();
  const children = registry.all();
  for (const child of children) if (child.watch) registry.refresh(child);
  const entries: Entry[] = children;
  for (const run of services.runs.values()) {
    const lastAgent = entries.findLastIndex((entry) => isChild(entry) && entry.record?.run === run.handle);
    entries.splice(lastAgent === -1 ? entries.length : lastAgent + 1, 0, run);
  }
  return entries;
}

/** By handle, or by lane id when only one active child has it, or else the latest that had it. */
export async function findEntry(services: Services, name: string | undefined): Promise<Entry> {
  const entries = await roster(services);
  const named = entries.filter((entry) => entry.handle === name || (isChild(entry) ? entry : entry.row()).id === name);
  const active = named.filter(isActive);
  const list = (some: Entry[]): string => nameList(some.map((entry) => (isChild(entry) ? entry : entry.row())));
  if (active.length > 1) throw new Error(`Several children are called ${name}. Give a handle: ${list(active)}.`);
  const entry = active[0] ?? named.at(-1);
  if (entry) return entry;
  throw new Error(`${name ? `No child is called "${oneLine(name, 60)}"` : "Name a child"}. Known: ${list(entries)}.`);
}

export async function findChild(services: Services, name: string | undefined): Promise<KnownChild> {
  const entry = await findEntry(services, name);
  if (!isChild(entry))
    throw new Error(`${entry.row().id} is a workflow. Name one of its agents: /dede list shows them.`);
  return entry;
}

/** The field of a lane that goes on with this child now. */
function wayOn(child: KnownChild): "continueFrom" | "resume" | "startFrom" {
  return child.isPane || child.isBusy ? "continueFrom" : (child.offer?.field ?? "startFrom");
}

function describeChild(child: KnownChild, row: ChildRow): (string | false | undefined)[] {
  const { duty, attachCommand } = (child.isPane && child.record) || {};
  const goal = (child.live() ?? child.saved.state.heading)?.goal;
  const copy = !child.isBusy && child.unlandedCopy;
  return [
    duty ? `duty: ${oneLine(duty, 256)}` : goal && `goal: ${oneLine(goal, 100)}`,
    Boolean(child.record?.undone?.length) && "a person has undone its change",
    copy && `not applied: its work is kept in ${copy}/tree`,
    attachCommand && row.state !== "closed" && `attach: ${attachCommand}`,
  ];
}

/** A program is also told what it needs to read a turn or to go on. A person's row has to fit a terminal. */
type Reader = "program" | "person";

function describe(entry: Entry, reader: Reader): string {
  const row = entry.row();
  const isFull = reader === "program" && isChild(entry);
  const turns = isFull ? [counted(entry.saved.state.turns.length, "finished turn")] : [];
  const next = isFull && !entry.isBusy ? `; goes on with ${wayOn(entry)}` : "";
  const facts = [row.runtime, ...turns, formatDuration(row.durationMs), formatCost(row.cost)].join(", ");
  const doubt = reader === "program" ? ", but see its facts" : ", to check";
  const state = row.state.replace("_", " ") + (row.isDoubtful ? doubt : "");
  const lines = [
    ...(isChild(entry) ? describeChild(entry, row) : []),
    row.doing && `${row.state === "needs input" ? "asks" : "now"}: ${oneLine(row.doing, 160)}`,
  ];
  return [
    `${row.id} (${row.handle}): ${state}; ${facts}${next}`,
    ...lines.flatMap((line) => (line ? `  ${line}` : [])),
  ].join("\n");
}

/** Every active child, every specialist and every copy with unlanded work, and the latest of the rest. */
export function listing(entries: Entry[], reader: Reader, limit = FINISHED_LISTED): string {
  const matters = (entry: Entry): boolean =>
    isActive(entry) || (isChild(entry) && Boolean((entry.isPane && entry.record?.duty) || entry.unlandedCopy));
  const rest = entries.filter((entry) => !matters(entry));
  const older = new Set(rest.slice(0, Math.max(0, rest.length - limit)));
  const shown = entries.filter((entry) => !older.has(entry)).map((entry) => describe(entry, reader));
  if (older.size > 0)
    shown.unshift(
      `(${counted(older.size, "older child", "older children")} not shown; each is still known by its name)`,
    );
  return shown.join("\n") || "There are no children.";
}

/** False if there was nothing to stop. */
export async function stopEntry(services: Services, entry: Entry, reason: string): Promise<boolean> {
  if (!isActive(entry)) return false;
  if (!isChild(entry)) return entry.stop().then(() => true);
  await (await services.delegation()).registry.stop(entry, reason);
  if (entry.liveness === "unknown") throw new Error(`The process of ${entry.id} cannot be identified. Close its pane.`);
  if (entry.isBusy && !entry.isPane) throw new Error(`${entry.id} is being run by another Pi on this session.`);
  return true;
}

export async function focusChild({ id, isPane, liveness, record }: KnownChild): Promise<string> {
  if (!isPane || !record) throw new Error(`${id} is not in a pane.`);
  if (liveness === "dead") throw new Error(`The pane of ${id} is closed. A follow-up reopens it.`);
  const { showPane } = await lazily(() => import("../background/panes/pane-process.ts"));
  const outcome = (await showPane(record)) ? `${id} is in focus.` : `No terminal could be moved to ${id}.`;
  return `${outcome} Attach with: ${record.attachCommand}`;
}

function checkLength(text: string): void {
  const bytes = Buffer.byteLength(text);
  if (bytes > TEXT_BYTES.goal) throw new Error(`The message is ${bytes} bytes; the limit is ${TEXT_BYTES.goal}.`);
}

/** Runs one lane for a person. Its result goes into the session, and no model is asked anything. */
export async function startForPerson(services: Services, lane: LaneRequest): Promise<string> {
  checkLength(lane.goal);
  const call: Call = { background: true, agents: [lane] };
  const [sent] = await dispatch(services, call, {
    kind: "call",
    by: "person",
    owner: "command",
    isDetached: false,
    origin: undefined,
  });
  const result = await sent?.done;
  sent?.release();
  if (!result || result.errorMessage) throw new Error(result?.errorMessage);
  return isLive(result) ? `${lane.id} (${result.handle}) is at work.` : result.finalText;
}

/** Steers a child that is at work, and otherwise goes on with it in whichever way it allows. */
export async function sendToChild(services: Services, child: KnownChild, text: string): Promise<string> {
  const { id, turn, handle } = child;
  checkLength(text);
  // Our own words come first, so that Pi does not read the message as a command.
  if (turn && !turn.steer(`A message from the user:\n${text}`, "person"))
    throw new Error(`${id} is just ending. Send it again.`);
  turn?.note(`A person stepped in and told it: "${oneLine(text)}".`);
  const field = wayOn(child);
  const said = turn ? "" : await startForPerson(services, { id, [field]: handle, goal: text });
  if (!services.master.ctx.hasUI && said) return said;
  return field === "startFrom"
    ? `${id} had ended, so a new child goes on from its conversation: ${said}`
    : `Sent to ${id}.`;
}
