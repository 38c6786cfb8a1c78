import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { isLive, type LaneResult } from "../contract/result.ts";
import type { ChildChanges } from "../dispatch/child-changes.ts";
import {
  type Entry,
  findChild,
  findEntry,
  focusChild,
  isChild,
  roster,
  sendToChild,
  stopEntry,
} from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import { presentRun } from "../report/run-result.ts";
import { showDiff } from "../ui/diff.ts";
import { showLane } from "../ui/live-view.ts";
import { pick } from "../ui/pick.ts";
import { childTable } from "../ui/widget.ts";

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

async function diff(invocation: Invocation): Promise<string | undefined> {
  const text = await (await changesOf(invocation)).diff();
  if (invocation.ctx.mode !== "tui") return text;
  await showDiff(invocation.ctx, (await findChild(invocation.services, invocation.name)).id, text);
}

async function undo(invocation: Invocation): Promise<string> {
  const { hasUI, ui } = invocation.ctx;
  if (!hasUI) throw new Error("Nothing was changed: undo asks for confirmation, and nobody can be asked in this mode.");
  return (await changesOf(invocation)).undo((question, files) => ui.confirm(question, files));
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

function actionsFor(entry: Entry): (keyof typeof CHILD_ACTIONS)[] {
  if (!isChild(entry)) return isLive({ status: entry.row().state }) ? ["read", "stop"] : ["read"];
  const hasChanges =
    Boolean(entry.resultOf()?.changes?.count) ||
    (entry.resultOf()?.status !== "succeeded" && entry.record?.identity.tools.includes("write"));
  const offered = {
    read: true,
    send: true,
    stop: entry.isActive,
    focus: entry.isPane && entry.isActive,
    diff: hasChanges,
    undo: hasChanges && !entry.isBusy && !entry.unlandedCopy,
    apply: entry.unlandedCopy && !entry.isBusy,
  };
  return (Object.keys(offered) as (keyof typeof offered)[]).filter((verb) => offered[verb]);
}

/** The keyboard list: a child, then what to do with it. */
export async function chooseChildAction(
  services: Services,
  ctx: ExtensionCommandContext,
): Promise<{ verb: string; name: string; rest: string } | undefined> {
  const entries = (await roster(services)).reverse();
  const rows = entries.map((entry) => {
    const row = entry.row();
    return { ...row, doing: row.doing ?? (isChild(entry) ? (entry.saved.state.heading?.goal ?? "") : "") };
  });
  const entry = entries[(await pick(ctx, "Children, newest first", childTable(rows, ctx.ui.theme, false))) ?? -1];
  if (!entry) return undefined;
  const verbs = actionsFor(entry);
  const { id, handle } = entry.row();
  const verb =
    verbs[
      (await pick(
        ctx,
        `${id} (${handle})`,
        verbs.map((each) => `${each.padEnd(7)}${CHILD_ACTIONS[each].does}`),
      )) ?? -1
    ];
  const rest = verb === "send" ? await ctx.ui.input(`Message to ${id}`) : "";
  return verb && rest !== undefined ? { verb, name: handle, rest: rest.trim() } : undefined;
}
