import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { ROUTER_FLAG } from "./contract/call.ts";
import { RESULT_MESSAGE } from "./contract/result.ts";
import { Services } from "./dispatch/services.ts";
import { lazily } from "./host/lazily.ts";
import { agentsTool, dedeCommand, delegateTool, ROUTER_PROMPT, workflowTool } from "./tools/declarations.ts";
import { roleList } from "./tools/role-list.ts";
import { renderDelivery } from "./ui/run.ts";

/** Only wires. What a tool does is loaded when it is first needed. */
export function register(pi: ExtensionAPI): void {
  let current: Services | undefined;
  let roles: string | undefined;
  const services = (): Services => {
    if (!current) throw new Error("pi-dede did not start in this session.");
    return current;
  };

  pi.registerTool(delegateTool(services, false));
  pi.registerTool(agentsTool(services));
  pi.registerTool(workflowTool(services));
  pi.registerCommand("dede", dedeCommand(services));
  pi.registerMessageRenderer(RESULT_MESSAGE, renderDelivery);
  pi.registerFlag(ROUTER_FLAG, { type: "boolean", description: "Route work to specialists in panes" });

  pi.on("session_start", async (event, ctx) => {
    await current?.close(false);
    current = new Services(pi, ctx, () => lazily(() => import("./tools/delegate.ts")));
    roles = undefined;
    await current.restore(event);
  });
  pi.on("before_agent_start", async ({ systemPromptOptions: options }) => {
    const isRouter = Boolean(pi.getFlag(ROUTER_FLAG));
    if (isRouter) options.sections = { ...options.sections, routing: ROUTER_PROMPT };
    if (roles !== undefined) return;
    // The list is fixed for the session, so that the master's cache holds.
    roles = await roleList(services().master);
    if (roles || isRouter) pi.registerTool(delegateTool(services, isRouter, roles));
  });
  pi.on("agent_settled", () => current?.settle());
  pi.on("session_shutdown", ({ reason }) => current?.close(reason === "new" || reason === "fork"));
}
