import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { allProfiles } from "../config/profile.ts";
import { WORKFLOW_TOOL } from "../contract/call.ts";
import { Refusal } from "../contract/refusal.ts";
import { normaliseId } from "../contract/repair.ts";
import { listing, roster, startForPerson } from "../dispatch/control.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { CHILD_ACTIONS, type Invocation } from "./child-commands.ts";
import { chooseChildAction } from "./child-menu.ts";

interface Action {
  usage: string;
  does: string;
  run(invocation: Invocation): Promise<string | undefined> | string;
}

function switchWorkflows({ services, name }: Invocation): string {
  const { pi } = services.master;
  const others = pi.getActiveTools().filter((tool) => tool !== WORKFLOW_TOOL);
  if (name === "on" || name === "off") pi.setActiveTools(name === "on" ? [...others, WORKFLOW_TOOL] : others);
  if (pi.getActiveTools().includes(WORKFLOW_TOOL))
    return `${WORKFLOW_TOOL} is on: the model can write and run workflows.`;
  return `${WORKFLOW_TOOL} is off. ${name === "on" ? "Pi's --tools list leaves it out." : "Turn it on with /dede workflow on."}`;
}

function start({ services, name, rest }: Invocation): Promise<string> {
  if (rest === "") throw new Error("Give a role and its task: /dede start <role> <task>. /dede roles lists the roles.");
  return startForPerson(services, { id: normaliseId(name) || "lane", profile: name, goal: rest });
}

const doctor = () => lazily(() => import("./doctor.ts"));

const ACTIONS: Record<string, Action> = {
  list: {
    usage: "[all]",
    does: "children and workflow runs",
    run: async ({ services, ctx, name }) =>
      listing(await roster(services), ctx.mode === "tui" ? "person" : "program", name === "all" ? Infinity : undefined),
  },
  ...CHILD_ACTIONS,
  start: { usage: "<role> <task>", does: "run a role in the background", run: start },
  roles: {
    usage: "",
    does: "each role's source, model and power",
    run: async ({ services }) => (await doctor()).describeRoles(await services.delegation()),
  },
  setup: {
    usage: "[role]",
    does: "pick each profile's model",
    run: async (invocation) => (await lazily(() => import("./setup.ts"))).setUp(invocation),
  },
  run: {
    usage: "[workflow] [args]",
    does: "run a saved workflow, or list them",
    run: async ({ services, name, rest }) =>
      (await lazily(() => import("./workflow.ts"))).runByHand(services, name, rest),
  },
  workflow: { usage: "on|off", does: "let the model write and run workflows", run: switchWorkflows },
  doctor: {
    usage: "",
    does: "check the set-up",
    run: async ({ services }) => (await doctor()).diagnose(await services.delegation()),
  },
};

function usage(): string {
  const forms = Object.entries(ACTIONS).map(([verb, action]) => [`/dede ${verb} ${action.usage}`, action.does]);
  return forms.map(([form = "", does]) => `${form.padEnd(30)}${does}`).join("\n");
}

export async function runCommand(services: Services, line: string, ctx: ExtensionCommandContext): Promise<void> {
  const [, verb = "", name = "", rest = ""] = /^\s*(\S*)\s*(\S*)\s*(.*)$/s.exec(line) ?? [];
  try {
    const isMenu = verb === "" && ctx.mode === "tui" && (await roster(services)).length > 0;
    const chosen = isMenu ? await chooseChildAction(services, ctx) : { verb, name, rest: rest.trim() };
    if (!chosen) return;
    const said = Object.hasOwn(ACTIONS, chosen.verb)
      ? await ACTIONS[chosen.verb]?.run({ services, ctx, ...chosen })
      : usage();
    if (said) services.master.tell(said);
  } catch (error) {
    services.master.tell(error instanceof Refusal ? `Nothing was started: ${error.causes}` : messageOf(error), "error");
  }
}

async function namesFor(verb: string, services: Services): Promise<{ label: string; description?: string }[]> {
  const { usage = "" } = ACTIONS[verb] ?? {};
  if (verb === "workflow") return [{ label: "on" }, { label: "off" }];
  if (verb === "run") {
    const { listWorkflows, describeWorkflow } = await lazily(() => import("../workflow/saved.ts"));
    const { agentDir, cwd, trusted } = services.master;
    const places = { agentDir, cwd, trusted };
    return listWorkflows(places).map((label) => ({ label, description: describeWorkflow(label, places) }));
  }
  if (usage.includes("role")) {
    const profiles = allProfiles(await (await services.delegation()).readConfig());
    return profiles.map(({ name, description }) => ({ label: name, description: oneLine(description, 80) }));
  }
  const rows = usage.startsWith("<child>") ? (await roster(services)).map((entry) => entry.row()) : [];
  const namesakes = Map.groupBy(rows, ({ id }) => id);
  // A name means the latest child that has it, so the earlier ones go by their handles.
  return rows.toReversed().map((row) => ({
    label: namesakes.get(row.id)?.at(-1) === row ? row.id : row.handle,
    description: `${row.id}: ${row.state}`,
  }));
}

export async function complete(services: Services, prefix: string): Promise<AutocompleteItem[] | null> {
  const [verb = "", name, ...more] = prefix.trimStart().split(/\s+/);
  if (more.length > 0) return null;
  const items =
    name === undefined
      ? Object.entries(ACTIONS).map(([label, { usage, does }]) => ({
          label,
          description: does,
          value: /^[<o]/.test(usage) ? `${label} ` : label,
        }))
      : (await namesFor(verb, services).catch(() => [])).map((item) => ({ ...item, value: `${verb} ${item.label}` }));
  const typed = name ?? verb;
  const matching = items.filter(({ label }) => label.startsWith(typed));
  // Enter takes the first suggestion. That must not turn `/dede` into `/dede list`, or `fix` into `fix-2`.
  const isWhole = verb === "" || items.some(({ label }) => label === typed);
  return isWhole || matching.length === 0 ? null : matching;
}
