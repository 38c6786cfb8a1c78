import { defineTool, type RegisteredCommand, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import { AGENTS_TOOL, CallSchema, DELEGATE_TOOL, RoutedCallSchema, WORKFLOW_TOOL } from "../contract/call.ts";
import { repairCall, withoutBlanks } from "../contract/repair.ts";
import { ScriptResult } from "../contract/result.ts";
import type { Services } from "../dispatch/services.ts";
import { lazily } from "../host/lazily.ts";
import { renderCall, renderTitle } from "../ui/call.ts";
import { renderResult } from "../ui/run.ts";
import { AgentsParameters, type AgentsRequest, WorkflowParameters, type WorkflowRequest } from "./parameters.ts";

const DELEGATE = `Give 1-3 bounded tasks to child agents; get short answers. Use it once you know the exact scope, not for orientation, planning, or what two tool calls would do. A goal must stand alone unless its lane asks for fork. One writer a call, unless in worktrees. timeoutSeconds defaults to 180: size a worker's to its checks.`;

export const ROUTER_PROMPT = `You route work to specialists, who live in panes and keep their context. For each request, look at the duties in dede_agents list.
- One specialist clearly owns it: forward it with continueFrom.
- Several could: ask the user which.
- None does: create one with runtime "pane" and a one-line duty.
- Its owner's pane is closed: tell the user, and neither reopen nor replace it until they say so.
Answer small questions yourself. Results arrive by themselves, so end your turn rather than poll.`;

export function delegateTool(services: () => Services, isRouter: boolean, roles = ""): ToolDefinition {
  return defineTool({
    name: DELEGATE_TOOL,
    label: "Delegate",
    description: roles ? `${DELEGATE}\nMore profiles:\n${roles}` : DELEGATE,
    parameters: (isRouter ? RoutedCallSchema : CallSchema) as typeof RoutedCallSchema,
    outputSchema: ScriptResult,
    prepareArguments: repairCall,
    execute: async (callId, call, signal, onUpdate) =>
      (await lazily(() => import("./delegate.ts"))).delegate(services(), call, { callId, signal, onUpdate }),
    renderCall,
    renderResult,
  });
}

export function agentsTool(services: () => Services): ToolDefinition {
  return defineTool({
    name: AGENTS_TOOL,
    label: "Agents",
    description: "List children and workflows; read one's activity or answer; stop it; or show its pane. Do not poll.",
    parameters: AgentsParameters,
    // It is there from the start, because on most models a tool that comes later discards the cache.
    // A read is a receipt only if it is stored in the session, and a script's calls are not.
    exposure: "model-only",
    prepareArguments: withoutBlanks<AgentsRequest>,
    execute: async (_, request) => (await lazily(() => import("./agents.ts"))).manageAgents(services(), request),
    renderCall: (args, theme) => renderTitle("agents", [args?.action, args?.handle], theme),
    renderResult,
  });
}

/** For the title only, which is drawn while the script is still being written. */
const SCRIPT_NAME = /\bname["']?: *["'`]([^"'`\n]+)/;

export function workflowTool(services: () => Services): ToolDefinition {
  return defineTool({
    name: WORKFLOW_TOOL,
    label: "Workflow",
    description:
      "Run a script that coordinates many child agents, and get one result. For work with stages or more than three parts. Globals: agent(prompt, {label, profile, schema, continueFrom}), parallel(thunks), pipeline(items, ...stages), changes({base}), facts(label), phase, log, args, budget. No imports, I/O, clock or randomness. Read the pi-dede skill's workflow guide first. Shipped: review-changes (args: a base branch or a focus), implement-review-fix.",
    parameters: WorkflowParameters,
    defaultActive: false,
    prepareArguments: (raw) => {
      const { args } = Object(raw);
      const request = withoutBlanks<WorkflowRequest>({ ...Object(raw), args: undefined });
      return args == null || args === ""
        ? request
        : { ...request, args: typeof args === "string" ? args : JSON.stringify(args) };
    },
    execute: async (_, request, signal, onUpdate) =>
      (await lazily(() => import("./workflow.ts"))).workflow(services(), request, { signal, onUpdate }),
    renderCall: (args, theme) =>
      renderTitle("workflow", [args?.name ?? SCRIPT_NAME.exec(String(args?.script))?.[1]], theme),
    renderResult,
  });
}

export function dedeCommand(services: () => Services): Omit<RegisteredCommand, "name" | "sourceInfo"> {
  return {
    description: "Children, their changes, roles and workflows",
    getArgumentCompletions: async (prefix) => (await lazily(() => import("./command.ts"))).complete(services(), prefix),
    handler: async (line, ctx) => (await lazily(() => import("./command.ts"))).runCommand(services(), line, ctx),
  };
}
