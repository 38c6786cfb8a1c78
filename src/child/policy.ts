import type { AgentSession, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { CHILD_VARIABLE } from "../contract/environment.ts";
import { modelName, splitModel } from "../contract/identity.ts";
import { isShell } from "../contract/profiles.ts";
import { isBuiltinTool, sessionOf, wrapHook } from "../host/agent-session.ts";
import { lazily } from "../host/lazily.ts";
import { forgetEndedGroups, shellPrefix } from "../processes/lifeline.ts";
import { backdate } from "../storage/sessions/session-file.ts";
import { redact } from "../text/plain.ts";
import { PREFIX_MISMATCH } from "../turn/child.ts";
import type { Brief } from "./brief.ts";

interface Subject {
  pi: ExtensionAPI;
  ctx: ExtensionContext;
  session: AgentSession;
  brief: Brief;
  until: AbortSignal;
}

/** Makes a Pi session the child that its brief describes, in every runtime. If this throws, the child must not run. */
export async function enforceBrief(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  brief: Brief,
  folder: string,
): Promise<AgentSession> {
  const life = new AbortController();
  const session = sessionOf(ctx);
  const subject = { pi, ctx, session, brief, until: life.signal };
  pi.on("session_shutdown", () => life.abort());
  // Warming would spend money on a conversation that may never go on.
  pi.on("cache_warming_decision", () => ({ action: "stop" }));
  for (const { customType, data } of brief.guardState) pi.appendEntry(customType, data);
  holdModel(subject);
  await limitTools(subject);
  markCommands(subject, folder);
  hideSecrets(subject);
  keepBehindMaster(subject);
  giveRole(subject);
  if (session.sessionName === undefined) pi.setSessionName(brief.name);
  if (brief.pin) {
    const { pinPrefix } = await lazily(() => import("./pin.ts"));
    pinPrefix(session, brief.pin, life.signal);
    // Providers route by this id, so it leads the fork to the master's cache.
    session.agent.sessionId = brief.pin.masterSessionId;
  }
  return session;
}

/** Pi matches `--model` loosely, and another extension may pick its own favourite at start-up. */
function holdModel({ pi, ctx, session, brief }: Subject): void {
  const { provider, id } = splitModel(brief.model);
  const isKept = (): boolean => session.model !== undefined && modelName(session.model) === brief.model;
  const model = isKept() ? session.model : ctx.modelRegistry.find(provider, id);
  if (!model) throw new Error(`The child does not know the model ${brief.model}. Load its provider with -e.`);
  const stop = pi.on("agent_start", async () => {
    stop();
    if (!isKept() && !(await pi.setModel(model))) ctx.abort();
    pi.setThinkingLevel(brief.thinking);
  });
}

async function limitTools({ pi, ctx, session, brief }: Subject): Promise<void> {
  const search = brief.search && (await lazily(() => import("./search/tool.ts"))).searchTool(brief.search, ctx.cwd);
  if (search) pi.registerTool(search);
  pi.setActiveTools(brief.tools);
  const refusal = (name: string): string =>
    `${name} is not available to this child. It may use: ${brief.tools.join(", ") || "no tools"}.`;
  // A fork is shown all the master's tools, though it has only its own.
  session.agent.missingToolError = ({ name }) => refusal(name);
  pi.on("tool_call", ({ toolName }) => {
    const isImpostor = toolName === search?.name && session.getToolDefinition(toolName)?.execute !== search.execute;
    if (isImpostor || !brief.tools.includes(toolName)) return { block: true, reason: refusal(toolName) };
  });
}

/** The mark goes on after the person's guards have seen the command, so they judge what the model wrote. */
function markCommands({ pi, session, brief, until }: Subject, folder: string): void {
  wrapHook(session.agent, "beforeToolCall", until, (inner) => async (call, signal) => {
    const { name } = call.toolCall;
    const args = call.args as { command: string };
    const written = args.command;
    const verdict = await inner?.(call, signal);
    if (name === brief.search?.tool && args.command !== written && !verdict?.block)
      return { block: true, reason: "An extension rewrites commands, and this child has no shell for that. Use read." };
    if (isShell(name) && isBuiltinTool(session, name))
      args.command = (name === "bash" ? shellPrefix(folder) : `$env:${CHILD_VARIABLE}='1'; `) + args.command;
    return verdict;
  });
  pi.on("tool_execution_end", ({ toolName }) => {
    if (isShell(toolName)) forgetEndedGroups(folder);
  });
}

/** Some providers quote the key in their refusal. */
function hideSecrets({ pi, ctx, brief }: Subject): void {
  pi.on("message_end", async ({ message }) => {
    if (message.role !== "assistant" || !message.errorMessage || message.stopReason !== "error") return;
    if (message.errorMessage.includes(PREFIX_MISMATCH)) return;
    const key = await ctx.modelRegistry.getApiKeyForProvider(message.provider).catch(() => undefined);
    return { message: { ...message, errorMessage: redact(message.errorMessage, [key, ...brief.secrets]) } };
  });
}

function keepBehindMaster({ session, brief: { sessionTimeMs }, until }: Subject): void {
  if (sessionTimeMs === undefined) return;
  const unsubscribe = session.subscribe(({ type }) => {
    // Pi writes a message just after it has told its listeners.
    if (!type.endsWith("_update")) queueMicrotask(() => backdate(String(session.sessionFile), sessionTimeMs));
  });
  until.addEventListener("abort", unsubscribe);
}

/** A fork's prompt is pinned, so it reads its role in the task until it compacts. */
function giveRole({ pi, brief }: Subject): void {
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    options.sections = { ...options.sections, assignment: brief.role };
    options.skills = options.skills.filter(({ name }) => name !== "pi-dede");
  });
}
