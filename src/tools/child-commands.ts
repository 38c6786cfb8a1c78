import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { writes } from "../contract/identity.ts";
import type { LaneResult } from "../contract/result.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import type { ChildChanges } from "../dispatch/child-changes.ts";
import { findChild, findEntry, focusChild, isChild, sendToChild, stopEntry } from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import { presentRun } from "../report/run-result.ts";
import { messageOf } from "../text/plain.ts";
import { showDiff } from "../ui/diff.ts";
import { showLane } from "../ui/live-view.ts";

export interface Invocation {
  services: Services;
  ctx: ExtensionCommandContext;
  name: string;
  rest: string;
}

async function read({ services, ctx, name }: Invocation): Promise<string | undefined> {
  const entry = await findEntry(services, name);
  const { outbox } = await services.delegation();
  // The person has read it, so the master gets it without being woken. Watching a turn end is not reading it.
  if (!isChild(entry) || !entry.isBusy) outbox.hush(entry.handle);
  if (!isChild(entry)) return entry.describe();
  let finished: { turns: number; result: LaneResult | undefined } | undefined;
  const latest = (): LaneResult | undefined => {
    const turns = entry.saved.state.turns.length;
    if (finished?.turns !== turns) finished = { turns, result: entry.resultOf() };
    return entry.liveWithText() ?? finished.result;
  };
  const first = latest();
  if (!first) return `${entry.id} has no saved turn.`;
  if (ctx.mode !== "tui")
    return presentRun([first], services.master.agentDir, { title: first.activity.join("\n") }).text.trim();
  await showLane(ctx, () => latest() ?? first);
}

async function send({ services, name, rest }: Invocation): Promise<string> {
  const child = await findChild(services, name);
  if (rest === "") throw new Error(`Give the message too: /dede send ${child.id} <text>`);
  return sendToChild(services, child, rest);
}

async function stop({ services, name }: Invocation): Promise<string> {
  const entry = await findEntry(services, name);
  const { id } = entry.row();
  return (await stopEntry(services, entry, "A person stepped in and stopped it."))
    ? `Stopped ${id}.`
    : `${id} is not running.`;
}

async function changesOf({ services, name }: Invocation): Promise<ChildChanges> {
  const { ChildChanges } = await lazily(() => import("../dispatch/child-changes.ts"));
  return new ChildChanges(await services.delegation(), await findChild(services, name));
}

/** Whether a turn of its has changed files and has not been taken back. One that was cut off is measured only later. */
export function mayHaveChanges(child: KnownChild): boolean {
  const { identity, undone = [] } = child.record ?? {};
  if (!identity || !writes(identity)) return false;
  return child.saved.state.turns.some(({ turnId }) => {
    const { changes, status } = child.resultOf(turnId) ?? {};
    const hasChanged = changes ? changes.count > 0 : status !== "succeeded";
    return hasChanged && !undone.some((piece) => piece.startsWith(`${turnId}-`));
  });
}

/** A child that went on from another, often under the same name, has only its own part of their work. */
async function earlierWork({ services, name }: Invocation, verb: string): Promise<string> {
  const { registry } = await services.delegation();
  const sourceOf = (child: KnownChild): KnownChild | undefined =>
    registry.get(child.saved.state.heading?.startedFrom ?? "");
  let source = sourceOf(await findChild(services, name));
  while (source && !mayHaveChanges(source)) source = sourceOf(source);
  return source ? `\nIt went on from ${source.id}, whose change is separate: /dede ${verb} ${source.handle}` : "";
}

const failWith =
  (note: string) =>
  (error: unknown): never => {
    throw new Error(messageOf(error) + note);
  };

async function diff(invocation: Invocation): Promise<string> {
  const earlier = await earlierWork(invocation, "diff");
  const text = await (await changesOf(invocation)).diff().catch(failWith(earlier));
  if (invocation.ctx.mode !== "tui") return text + earlier;
  await showDiff(invocation.ctx, (await findChild(invocation.services, invocation.name)).id, text);
  return earlier.trim();
}

async function undo(invocation: Invocation): Promise<string> {
  const { hasUI, ui } = invocation.ctx;
  if (!hasUI) throw new Error("Nothing was changed: undo asks for confirmation, and nobody can be asked in this mode.");
  const earlier = await earlierWork(invocation, "undo");
  const changes = await changesOf(invocation);
  return (await changes.undo((question, files) => ui.confirm(question, files)).catch(failWith(earlier))) + earlier;
}

export const CHILD_ACTIONS = {
  read: { usage: "<child>", does: "its activity and its answer", run: read },
  send: { usage: "<child> <text>", does: "steer it, or go on with it", run: send },
  stop: { usage: "<child>", does: "stop it, or close its pane", run: stop },
  focus: {
    usage: "<child>",
    does: "move to its pane",
    run: async ({ services, name }: Invocation) => focusChild(await findChild(services, name)),
  },
  diff: { usage: "<child>", does: "what it changed", run: diff },
  undo: { usage: "<child>", does: "take its change back", run: undo },
  apply: {
    usage: "<child>",
    does: "merge its private copy, or reverse an undo",
    run: async (invocation: Invocation) => (await changesOf(invocation)).apply(),
  },
};
