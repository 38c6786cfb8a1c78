import { resolve } from "node:path";
import type { FullReply } from "../harness/model.ts";
import { peerPackages } from "../harness/packages.ts";
import { piPackage, repository } from "../harness/places.ts";

/** A way to delegate: what is installed, and what the master's model writes to use it. */
export interface Contender {
  name: string;
  packages: string[];
  delegate(tasks: string[], fork?: boolean): FullReply;
  workflow?(tasks: string[]): FullReply;
}

const peers = peerPackages();
export const call = (name: string, args: object) => ({ calls: [{ name, args }] });

/** The read-only agent that each peer is given. */
const agent = "reader";

/** The first is the peers' agent. The rest have descriptions of a usual length. */
export function roleFile(at: number) {
  const name = at === 0 ? agent : `specialist-${at}`;
  const description =
    at === 0 ? "Reads files" : `Finds and explains the code of subsystem ${at}, with its callers and its tests`;
  return {
    name,
    text: `---\nname: ${name}\ndescription: ${description}\ntools: read, grep, find, ls\n---\nRead what you are asked to, and answer briefly.\n`,
  };
}

export function workflowScript(tasks: string[], options: object) {
  return `export const meta = { name: "notes", description: "Read the notes" };
return await parallel(${JSON.stringify(tasks)}.map((task) => () => agent(task, ${JSON.stringify(options)})));`;
}

export const dedeCall = (agents: object[], fields: object = {}) =>
  call("dede_delegate", { objective: "Read the notes", ...fields, agents });

export const scouts = (tasks: string[], fields: object = {}) =>
  tasks.map((goal, at) => ({ id: `lane-${at}`, profile: "scout", ...fields, goal }));

const dede = (runtime?: string): Contender => ({
  name: runtime ?? "pi-dede",
  packages: [repository],
  delegate: (tasks, fork) => dedeCall(scouts(tasks, fork ? { contextMode: "fork" } : {}), { runtime }),
  workflow: (tasks) => call("dede_workflow", { script: workflowScript(tasks, { profile: "scout", runtime }) }),
});

export const byDefault = dede();
export const inChildProcess = dede("process");
export const inProcess = dede("in-process");
export const inPane = dede("pane");

/** Until the end of such a call, it looks like one for child processes. */
export const lateRuntime: Contender = {
  name: "in-process, said last",
  packages: [repository],
  delegate: (tasks) =>
    call("dede_delegate", { objective: "Read the notes", agents: scouts(tasks), runtime: "in-process" }),
};

export const barePi: Contender = { name: "bare Pi", packages: [], delegate: () => ({ text: "I cannot." }) };

export const example: Contender = {
  name: "Pi example",
  packages: [resolve(piPackage().folder, "examples/extensions/subagent/index.ts")],
  delegate: (tasks) => call("subagent", { tasks: tasks.map((task) => ({ agent, task })) }),
};

export const piSubagents: Contender = {
  name: "pi-subagents",
  packages: [peers["pi-subagents"]],
  delegate(tasks, fork) {
    const lanes = tasks.map((task) => ({ agent, task }));
    const work = lanes.length === 1 ? lanes[0] : { workflow: "parallel", args: { tasks: lanes } };
    return call("subagent", { ...work, async: false, ...(fork && { options: { context: "fork" } }) });
  },
  workflow(tasks) {
    const lanes = JSON.stringify(tasks.map((task, at) => ({ key: `lane-${at}`, agent, task })));
    return {
      text: `\`\`\`js workflow\nreturn (await runs.all(${lanes})).map(({ output }) => output);\n\`\`\``,
      ...call("subagent", { workflow: true, async: false }),
    };
  },
};

export const tintinweb: Contender = {
  name: "tintinweb",
  packages: [peers["@tintinweb/pi-subagents"]],
  delegate: (tasks, fork) => ({
    calls: tasks.map((prompt) => ({
      name: "Agent",
      args: {
        prompt,
        description: "Read a note",
        subagent_type: agent,
        run_in_background: false,
        ...(fork && { inherit_context: true }),
      },
    })),
  }),
  workflow: (tasks) => call("SubagentWorkflow", { script: workflowScript(tasks, { agentType: agent }) }),
};

export const ours = [inChildProcess, inProcess];
export const rivals = [example, piSubagents, tintinweb];
export const everyone = [...rivals, ...ours];
