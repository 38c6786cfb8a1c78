import { type BashOperations, createBashToolDefinition, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Search } from "../../contract/identity.ts";
import { checkSearch } from "./command.ts";
import { acceptedForms } from "./flags.ts";
import { runSteps } from "./run.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Pi's bash tool, with its output limits and display, and with no shell behind it. */
export function searchTool(search: Search, cwd: string): ToolDefinition {
  const exec: BashOperations["exec"] = async (command, _cwd, { onData, signal, timeout = 0, env = process.env }) => {
    const late = AbortSignal.timeout(Math.min(timeout > 0 ? Math.ceil(timeout * 1000) : Infinity, LONGEST_TIMER_MS));
    const stop = AbortSignal.any(signal ? [signal, late] : [late]);
    const exitCode = await runSteps(checkSearch(command, search), { cwd, env, onData, signal: stop });
    // Pi's tool words its own messages from these.
    if (stop.aborted) throw new Error(late.aborted ? `timeout:${timeout}` : "aborted");
    return { exitCode };
  };
  return {
    ...(createBashToolDefinition(cwd, { operations: { exec } }) as unknown as ToolDefinition),
    name: search.tool,
    label: search.tool,
    description: acceptedForms(search.programs),
    promptSnippet: `Run read-only commands: ${search.programs.join(", ")}`,
    promptGuidelines: [],
  };
}
