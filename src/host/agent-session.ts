import { AgentSession, type ExtensionContext } from "@earendil-works/pi-coding-agent";

/**
 * Pi gives an extension no way to its session, and an exact fork needs the request as it leaves, after every hook.
 * `ctx.getSystemPrompt()` reads a getter on the session, so for that one call the getter reports its receiver.
 */
export function sessionOf(ctx: ExtensionContext): AgentSession {
  const original = Object.getOwnPropertyDescriptor(AgentSession.prototype, "systemPrompt");
  let found: AgentSession | undefined;
  if (original?.get) {
    Object.defineProperty(AgentSession.prototype, "systemPrompt", {
      configurable: true,
      get(this: AgentSession): string {
        found = this;
        return "";
      },
    });
    try {
      ctx.getSystemPrompt();
    } finally {
      Object.defineProperty(AgentSession.prototype, "systemPrompt", original);
    }
  }
  if (!found) throw new Error("pi-dede cannot reach this Pi's session. Update pi-dede, or use a Pi that it supports.");
  return found;
}

type Agent = AgentSession["agent"];
type Hook = "transformContext" | "onPayload" | "beforeToolCall";

/** Puts a hook around Pi's own, outside every extension's. A reload keeps the agent, so `until` takes it off again. */
export function wrapHook<Name extends Hook>(
  agent: Agent,
  name: Name,
  until: AbortSignal,
  wrap: (inner: Agent[Name]) => NonNullable<Agent[Name]>,
): void {
  const inner = agent[name];
  agent[name] = wrap(inner);
  until.addEventListener("abort", () => {
    agent[name] = inner;
  });
}

/** False when an extension has put its own tool under that name. */
export function isBuiltinTool(session: AgentSession, name: string): boolean {
  return session.getAllTools().find((tool) => tool.name === name)?.sourceInfo.source === "builtin";
}
