import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { WORKFLOW_TOOL } from "../contract/call.ts";
import { repairCall } from "../contract/repair.ts";
import { isLive, type LaneResult } from "../contract/result.ts";
import { type Entry, findEntry, focusEntry, listing, roster, stopEntry } from "../dispatch/control.ts";
import { dispatch } from "../dispatch/dispatch.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import { presentRun } from "../report/run-result.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { showLane } from "../ui/live-view.ts";

interface Invocation {
  services: Services;
  ctx: ExtensionCommandContext;
  name: string;
  rest: string;
}

const named = async ({ services, name }: Invocation): Promise<Entry> => findEntry(await roster(services), name);

async function read(invocation: Invocation): Promise<string | undefined> {
  const { services, ctx } = invocation;
  const { row, lane, child, run } = await named(invocation);
  if (run) {
    services.background?.deliveries.hush(run.handle);
    return run.describe();
  }
  // A lane that a call waits for has no journal, even if its child once had.
  const unsaved = child?.lane ? undefined : lane;
  let saved: { turnId: string; result: LaneResult | undefined } | undefined;
  const latest = (): LaneResult | undefined => {
    const live = unsaved?.view() ?? child?.liveWithText();
    const turnId = child?.saved.state.turns.at(-1)?.turnId;
    if (live || turnId === undefined) return live;
    if (saved?.turnId !== turnId) saved = { turnId, result: child?.saved.resultOf(turnId) };
    return saved.result;
  };
  const first = latest();
  if (!first) return `${row.id} has no saved turn.`;
  // The person has read it, so the master gets it without being woken. Watching a turn end is not reading it.
  if (!isLive(first)) services.background?.deliveries.hush(row.handle);
  if (ctx.mode !== "tui")
    return presentRun([first], services.master.agentDir, { title: first.activity.join("\n") }).text.trim();
  await showLane(ctx, () => latest() ?? first);
}

async function send(invocation: Invocation): Promise<string> {
  const { services, rest } = invocation;
  const { row, lane } = await named(invocation);
  if (rest === "") throw new Error(`Give the message too: /dede send ${row.id} <text>`);
  const note = `A person stepped in and told it: "${oneLine(rest)}".`;
  if (lane) {
    // Our own words come first, so that Pi does not read the message as a command.
    if (!lane.steer(`A message from the user:\n${rest}`)) throw new Error(`${row.id} has just ended.`);
    lane.note(note);
  } else {
    const field = (await services.delegation()).lineages.fieldFor(row.handle) ?? "continueFrom";
    const call = repairCall({
      objective: "-",
      background: true,
      agents: [{ id: row.id, [field]: row.handle, goal: rest }],
    });
    const [sent] = await dispatch(services, { ...call, objective: "" }, { owner: "command", by: "person", note });
    const failure = (await sent?.done)?.errorMessage;
    if (failure) throw new Error(failure);
  }
  return `Sent to ${row.id}.`;
}

async function stop(invocation: Invocation): Promise<string> {
  const entry = await named(invocation);
  await stopEntry(invocation.services, entry, "A person stepped in and stopped it.");
  return `Stopped ${entry.row.id}.`;
}

function switchWorkflows({ services: { master }, name }: Invocation): string {
  const { pi } = master;
  if (name === "on") master.activateTool(WORKFLOW_TOOL);
  if (name === "off") pi.setActiveTools(pi.getActiveTools().filter((tool) => tool !== WORKFLOW_TOOL));
  if (pi.getActiveTools().includes(WORKFLOW_TOOL))
    return `${WORKFLOW_TOOL} is on: the model can write and run workflows.`;
  return `${WORKFLOW_TOOL} is off. ${name === "on" ? "Pi's --tools list leaves it out." : "Turn it on with /dede workflow on."}`;
}

const ACTIONS: Record<string, { usage: string; run(invocation: Invocation): Promise<string | undefined> | string }> = {
  list: { usage: "", run: async ({ services }) => listing(await roster(services)) },
  read: { usage: "<child>", run: read },
  send: { usage: "<child> <text>", run: send },
  focus: { usage: "<child>", run: async (invocation) => focusEntry(await named(invocation)) },
  stop: { usage: "<child>", run: stop },
  run: {
    usage: "<workflow> [args]",
    run: async ({ services, name, rest }) =>
      (await lazily(() => import("./workflow.ts"))).runByHand(services, name, rest),
  },
  workflow: { usage: "on|off", run: switchWorkflows },
  doctor: {
    usage: "",
    run: async ({ services }) => (await lazily(() => import("./doctor.ts"))).diagnose(await services.delegation()),
  },
};

export async function runCommand(services: Services, line: string, ctx: ExtensionCommandContext): Promise<void> {
  const [, verb = "", name = "", rest = ""] = /^\s*(\S*)\s*(\S*)\s*(.*)$/s.exec(line) ?? [];
  const usage = Object.entries(ACTIONS).map(([each, action]) => `/dede ${each} ${action.usage}`.trim());
  try {
    const said = Object.hasOwn(ACTIONS, verb)
      ? await ACTIONS[verb]?.run({ services, ctx, name, rest: rest.trim() })
      : usage.join("\n");
    if (said) services.master.tell(said);
  } catch (error) {
    services.master.tell(messageOf(error), "error");
  }
}

async function namesFor(verb: string, services: Services): Promise<{ label: string; description?: string }[]> {
  if (verb === "workflow") return [{ label: "on" }, { label: "off" }];
  if (verb === "run")
    return (await lazily(() => import("../workflow/saved.ts")))
      .listWorkflows(services.master)
      .map((label) => ({ label }));
  const rows = ACTIONS[verb]?.usage?.startsWith("<child>") ? (await roster(services)).map(({ row }) => row) : [];
  const isUnique = (id: string): boolean => rows.filter((row) => row.id === id).length === 1;
  return rows
    .reverse()
    .map(({ id, handle, state }) => ({ label: isUnique(id) ? id : handle, description: `${id}: ${state}` }));
}

export async function complete(services: Services, prefix: string): Promise<AutocompleteItem[] | null> {
  const [verb = "", name, ...more] = prefix.trimStart().split(/\s+/);
  const items =
    name === undefined
      ? Object.entries(ACTIONS).map(([label, { usage }]) => ({
          label,
          description: usage,
          value: usage ? `${label} ` : label,
        }))
      : (await namesFor(verb, services)).map((item) => ({ ...item, value: `${verb} ${item.label}` }));
  const matching = items.filter(({ label }) => label.startsWith(name ?? verb) && label !== (name ?? verb));
  return more.length === 0 && matching.length > 0 ? matching : null;
}
