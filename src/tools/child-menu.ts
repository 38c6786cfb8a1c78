import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { writes } from "../contract/identity.ts";
import { isLive } from "../contract/result.ts";
import { type Entry, isChild, roster } from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { pick } from "../ui/pick.ts";
import { childTable } from "../ui/widget.ts";
import { CHILD_ACTIONS, mayHaveChanges } from "./child-commands.ts";

function actionsFor(entry: Entry): (keyof typeof CHILD_ACTIONS)[] {
  if (!isChild(entry)) return isLive({ status: entry.row().state }) ? ["read", "stop"] : ["read"];
  const { identity, undone = [] } = entry.record ?? {};
  const hasChanges = mayHaveChanges(entry);
  const isWriting = entry.isBusy && identity && writes(identity);
  const offered = {
    read: true,
    send: true,
    stop: entry.isActive,
    focus: entry.isPane && entry.isActive,
    diff: hasChanges || isWriting || undone.length > 0,
    undo: hasChanges && !entry.isBusy && !entry.unlandedCopy,
    apply: (entry.unlandedCopy || undone.length > 0) && !entry.isBusy,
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
  // A row is picked by its place, so the goal has the room that a handle would take.
  const table = childTable(rows, ctx.ui.theme, false, []);
  const entry = entries[(await pick(ctx, "Children, newest first", table)) ?? -1];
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
