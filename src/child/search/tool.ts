import { spawn } from "node:child_process";
import { once } from "node:events";
import { type BashOperations, createBashToolDefinition, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Search } from "../../contract/identity.ts";
import { readSearchCommand } from "./command.ts";
import { acceptedForms } from "./flags.ts";

/** Pi's bash tool, with its output limits and display, and with no shell behind it. */
export function searchTool({ tool, programs }: Search, cwd: string): ToolDefinition {
  const exec: BashOperations["exec"] = async (command, _cwd, { onData, signal, timeout, env }) => {
    // A tool named git is given "diff HEAD" as often as "git diff HEAD".
    const line = tool === "git" && !/^\s*git\b/.test(command) ? `git ${command}` : command;
    const search = await readSearchCommand(line, programs, cwd);
    const running = spawn(search.program, search.args, {
      cwd,
      env: { ...env, ...search.env },
      stdio: ["ignore", "pipe", "pipe"],
      windowsHide: true,
      ...(signal && { signal }),
      ...(timeout && { timeout: timeout * 1000 }),
    });
    for (const output of [running.stdout, running.stderr]) output.on("data", onData);
    const [exitCode] = await once(running, "close");
    // Pi's tool words its own message from this one.
    if (running.killed) throw new Error(`timeout:${timeout}`);
    return { exitCode };
  };
  return {
    ...(createBashToolDefinition(cwd, { operations: { exec } }) as unknown as ToolDefinition),
    name: tool,
    label: tool,
    description: acceptedForms(programs),
    promptSnippet: `Run one read-only command: ${programs.join(", ")}`,
    promptGuidelines: [],
  };
}
