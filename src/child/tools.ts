import * as host from "@earendil-works/pi-coding-agent";
import { CHILD_VARIABLE } from "../contract/environment.ts";
import type { Search } from "../contract/identity.ts";
import { lazily } from "../host/lazily.ts";
import { shellPrefix } from "../processes/lifeline.ts";
import type { ToolCall } from "../turn/child.ts";
import type { Brief } from "./brief.ts";
import type { Gate } from "./link.ts";

type Tool = host.ToolDefinition;

export interface ChildTools {
  /** Those that differ from Pi's own. */
  tools: Tool[];
  /** Throws if the child's shell-free tool would not run this command. */
  checkSearch?(command: string): void;
}

const FILE_SEARCHES = {
  grep: host.createGrepToolDefinition,
  find: host.createFindToolDefinition,
  ls: host.createLsToolDefinition,
};

/** The mark goes on as the command starts, so that guards and the model see only what was written. */
function markedShells(
  { identity, lifelineFolder, env, shellIsReplaced }: Brief,
  session: host.AgentSession,
  cwd: string,
): Tool[] {
  const shells: unknown[] = [];
  const { settingsManager: settings } = session;
  const marking =
    (prefix: string): host.BashSpawnHook =>
    (start) => ({
      ...start,
      command: prefix + start.command,
      env: { ...start.env, ...env, [CHILD_VARIABLE]: "1" },
    });
  if (identity.tools.includes("bash") && !shellIsReplaced && lifelineFolder) {
    const [commandPrefix, shellPath] = [settings.getShellCommandPrefix(), settings.getShellPath()];
    const options = { ...(commandPrefix && { commandPrefix }), ...(shellPath && { shellPath }) };
    shells.push(host.createBashToolDefinition(cwd, { ...options, spawnHook: marking(shellPrefix(lifelineFolder)) }));
  }
  if (identity.tools.includes("powershell"))
    shells.push(host.createPowerShellToolDefinition(cwd, { spawnHook: marking("") }));
  return shells as Tool[];
}

/** Runs `tool` as a command for the bash of an extension. */
function throughShell(tool: Tool, gate: Gate, lineFor: (input: ToolCall["input"]) => string): Tool {
  return {
    ...tool,
    execute: async (id, input, signal) => {
      const command = lineFor(Object(input));
      const { content, isError } = await gate.runTool(
        { id, name: "bash", input: { ...Object(input), command } },
        signal,
      );
      return { content, details: undefined, ...(isError && { isError }) };
    },
  };
}

async function searchesThroughShell({ identity, standIns }: Brief, gate: Gate, cwd: string): Promise<Tool[]> {
  const { searchLineFor } = await lazily(() => import("./search/file-tools.ts"));
  return (["grep", "find", "ls"] as const)
    .filter((name) => identity.tools.includes(name) && !standIns.some((standIn) => standIn.name === name))
    .map((name) =>
      throughShell(FILE_SEARCHES[name](cwd) as unknown as Tool, gate, (input) => searchLineFor(name, input)),
    );
}

async function shellFreeTool(search: Search, brief: Brief, gate: Gate, cwd: string): Promise<Required<ChildTools>> {
  const { searchTool } = await lazily(() => import("./search/tool.ts"));
  const { quotedSearch } = await lazily(() => import("./search/quoted.ts"));
  const local = searchTool(search, cwd);
  const tool = brief.shellIsReplaced
    ? throughShell(local, gate, ({ command }) => quotedSearch(`${command}`, search))
    : local;
  return { tools: [tool], checkSearch: (command) => void quotedSearch(command, search) };
}

export async function childTools(
  brief: Brief,
  session: host.AgentSession,
  gate: Gate,
  cwd: string,
): Promise<ChildTools> {
  const standIns = brief.standIns.map(
    (declaration): Tool => ({
      ...declaration,
      execute: (id, input, signal) => gate.runTool({ id, name: declaration.name, input: Object(input) }, signal),
    }),
  );
  const { search } = brief.identity;
  const shellFree = search && (await shellFreeTool(search, brief, gate, cwd));
  const searches = brief.shellIsReplaced ? await searchesThroughShell(brief, gate, cwd) : [];
  return {
    ...shellFree,
    tools: [...markedShells(brief, session, cwd), ...standIns, ...searches, ...(shellFree?.tools ?? [])],
  };
}
