import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { AGENTS_TOOL, ROUTER_FLAG } from "./contract/call.ts";
import { RESULT_MESSAGE } from "./contract/result.ts";
import { Services } from "./dispatch/services.ts";
import { agentsTool, dedeCommand, delegateTool, ROUTER_PROMPT, workflowTool } from "./tools/declarations.ts";
import { renderDelivery } from "./ui/run.ts";

/** Only wires. What a tool does is loaded when it is first needed. */
export function register(pi: ExtensionAPI): void {
  let current: Services | undefined;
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
    current = new Services(pi, ctx);
    // Flags have no value until every extension has loaded.
    if (pi.getFlag(ROUTER_FLAG)) {
      pi.registerTool(delegateTool(services, true));
      current.master.activateTool(AGENTS_TOOL);
    }
    await current.restore(event);
  });
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    if (pi.getFlag(ROUTER_FLAG)) options.sections = { ...options.sections, routing: ROUTER_PROMPT };
  });
  pi.on("agent_settled", () => current?.settle());
  pi.on("session_shutdown", ({ reason }) => current?.close(reason === "new" || reason === "fork"));
}
