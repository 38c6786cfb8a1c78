import {
  AgentSession,
  type Extension,
  type ExtensionContext,
  type ExtensionRunner,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";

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

/**
 * Pi also calls itself idle while extensions handle the end of a run, or a prompt that is about to start one.
 * A run that was asked for then would be put off unannounced, or would have that prompt refused.
 */
export function isAtRest(session: AgentSession): boolean {
  const { _isEmittingAgentSettled: isSettling, _promptPreflightCount: promptsOnTheirWay } = Object(session);
  return session.isIdle && !isSettling && !promptsOnTheirWay;
}

type Agent = AgentSession["agent"];
type Hook = "transformContext" | "beforeToolCall" | "afterToolCall";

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

/** The tool of that name that an extension, an MCP server or a program that embeds Pi provides. Not Pi's own. */
export function lentTool(session: AgentSession, name: string): ToolDefinition | undefined {
  const registered = session.extensionRunner.getToolDefinition(name);
  if (registered) return registered.exposure === "hidden" ? undefined : registered;
  const isEmbedded = session.getAllTools().some((tool) => tool.name === name && tool.sourceInfo.source === "sdk");
  return isEmbedded ? session.getToolDefinition(name) : undefined;
}

export type Hooks = Pick<Extension, "path" | "handlers">;

/**
 * Pi's runner, seen with only some extensions or with another context for their handlers.
 * The extensions themselves are the same, with all their state.
 */
export function runnerWith(
  runner: ExtensionRunner,
  changes: { extensions?: readonly Hooks[]; createContext?(): ExtensionContext },
): ExtensionRunner {
  return Object.assign(Object.create(runner), changes);
}
