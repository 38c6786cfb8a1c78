import type { BeforeToolCallContext } from "@earendil-works/pi-agent-core";
import type { AgentSession, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { callableTools } from "../contract/identity.ts";
import { isShell } from "../contract/profiles.ts";
import { wrapHook } from "../host/agent-session.ts";
import { forgetEndedGroups } from "../processes/lifeline.ts";
import { backdate } from "../storage/sessions/session-file.ts";
import { messageOf } from "../text/plain.ts";
import { REFUSED_ENTRY } from "../turn/pi-events.ts";
import type { Brief } from "./brief.ts";
import { inherit, inheritedCount } from "./inherit.ts";
import type { Gate } from "./link.ts";
import { type ChildTools, childTools } from "./tools.ts";

export interface Subject {
  pi: Pick<ExtensionAPI, "on" | "registerTool" | "appendEntry">;
  session: AgentSession;
  cwd: string;
  /** A pane can be reloaded, and its hooks then have to come off. */
  until: AbortSignal;
}

const NAME_PREFIX = "dede: ";
const WRITING_EVENTS = ["message_end", "entry_appended", "compaction_end", "agent_settled"];

/** Makes a Pi session the child that its brief describes, in every runtime. If this throws, the child must not run. */
export async function enforceBrief(subject: Subject, brief: Brief, gate: Gate): Promise<void> {
  const { pi, session, cwd } = subject;
  const { identity, inherited } = brief;
  // Warming would spend money on a conversation that may never go on.
  pi.on("cache_warming_decision", () => ({ action: "stop" }));
  const tools = await childTools(brief, session, gate, cwd);
  for (const tool of tools.tools) pi.registerTool(tool);
  guardTools(subject, brief, gate, tools);
  giveRole(subject, brief);
  if (inherited) inherit(session, inherited);
  if (identity.pin) pinPrefix(subject, brief);
  // Providers route by this id, so it leads the child to the cache that it extends.
  session.agent.sessionId = identity.routeId ?? session.sessionId;
  const name = NAME_PREFIX + brief.id;
  const isNamedByPerson = session.sessionName?.startsWith(NAME_PREFIX) === false;
  if (!isNamedByPerson && session.sessionName !== name) session.setSessionName(name);
  keepBehindMaster(subject, brief);
}

function guardTools(
  { pi, session, until }: Subject,
  brief: Brief,
  gate: Gate,
  { tools, checkSearch }: ChildTools,
): void {
  const { agent } = session;
  const { search, pin } = brief.identity;
  const allowed = callableTools(brief.identity);
  const awaitedResults = new Set<string>();
  const refuse = (id: string, why: string): string => {
    pi.appendEntry(REFUSED_ENTRY, { id, why });
    return why;
  };
  // A fork has tools that its request does not declare, and its task names those that it can call.
  const usable = pin && !pin.isLoose ? "the tools that its task allows" : allowed.join(", ") || "no tools";
  const unavailable = (name: string): string => `${name} is not available to this child. It may use: ${usable}.`;
  const isImpostor = (name: string): boolean =>
    name === search?.tool && !tools.some(({ execute }) => execute === session.getToolDefinition(name)?.execute);

  /** Gives the reason not to run the call. Otherwise its arguments are as the guards have left them. */
  async function check(
    call: BeforeToolCallContext,
    ownGuards: typeof agent.beforeToolCall,
    signal?: AbortSignal,
  ): Promise<string | undefined> {
    const { id, name } = call.toolCall;
    const input = Object(call.args);
    const written = { ...input };
    if (!allowed.includes(name) || isImpostor(name)) return unavailable(name);
    if (name === search?.tool) checkSearch?.(input.command);
    const own = await ownGuards?.(call, signal);
    if (own?.block) return own.reason ?? "A guard blocked it.";
    const verdict = await gate.checkCall({ id, name, input }, signal);
    if ("refusal" in verdict) return verdict.refusal;
    // A rewritten search would need a shell, so the rewriting is ignored.
    const final = { ...(name === search?.tool ? written : verdict.input) };
    for (const key of Object.keys(input)) delete input[key];
    Object.assign(input, final);
    if (verdict.wantsResult) awaitedResults.add(id);
  }

  // A fork is shown all the master's tools, though it has only its own.
  agent.missingToolError = ({ id, name }) => refuse(id, unavailable(name));
  wrapHook(agent, "beforeToolCall", until, (inner) => async (call, signal) => {
    const why = await check(call, inner, signal).catch(messageOf);
    return why === undefined || signal?.aborted ? undefined : { block: true, reason: refuse(call.toolCall.id, why) };
  });
  wrapHook(agent, "afterToolCall", until, (inner) => async (call, signal) => {
    const { id, name } = call.toolCall;
    if (isShell(name) && brief.lifelineFolder) forgetEndedGroups(brief.lifelineFolder);
    if (!awaitedResults.delete(id)) return inner?.(call, signal);
    const { structuredContent, ...result } = call.result;
    const patch = await gate.checkResult({ ...result, id, name, input: Object(call.args), isError: call.isError });
    const isError = patch?.isError ?? call.isError;
    const changed = {
      ...result,
      ...patch,
      content: patch?.content ?? result.content,
      details: patch?.details ?? result.details,
    };
    // Of a command's data only the exit code goes on, since the rest may repeat what a hook has hidden.
    const exit = { structuredContent: { exit_code: Object(structuredContent).exit_code ?? null } };
    return { ...changed, isError, ...(await inner?.({ ...call, result: changed, isError }, signal)), ...exit };
  });
  // A granted tool may call others.
  pi.on("tool_call", ({ toolName }) =>
    allowed.includes(toolName) ? undefined : { block: true, reason: unavailable(toolName) },
  );
}

/** A fork's prompt is pinned, so it reads its role in the task until it compacts. */
function giveRole({ pi, session }: Subject, { role, identity }: Brief): void {
  // Pi keeps active tools in their places. Each runtime starts with others, and a new order would lose the cache.
  session.setActiveToolsByName([]);
  session.setActiveToolsByName(callableTools(identity));
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    session.setActiveToolsByName(callableTools(identity));
    options.sections = { ...options.sections, assignment: role };
    options.skills = options.skills.filter(({ name }) => name !== "pi-dede");
  });
}

/** Makes each request of a fork begin exactly as the master's did, until the child compacts. */
function pinPrefix({ session, until }: Subject, { identity: { pin } }: Brief): void {
  wrapHook(session.agent, "transformContext", until, (inner) => async (messages, signal) => {
    // The master's hooks have had their turn at the inherited part.
    const count = inheritedCount(messages, pin);
    const own = (await inner?.(messages.slice(count), signal)) ?? messages.slice(count);
    const keepsOwnPrompt = count === 0 || pin?.isLoose;
    return [...messages.slice(0, count), ...own.filter(({ role }) => keepsOwnPrompt || role !== "system")];
  });
}

function keepBehindMaster({ session, until }: Subject, { sessionTimeMs }: Brief): void {
  if (sessionTimeMs === undefined) return;
  const keep = (): void => backdate(String(session.sessionFile), sessionTimeMs);
  // Pi writes a message just after it has told its listeners.
  const unsubscribe = session.subscribe(({ type }) => {
    if (WRITING_EVENTS.includes(type)) queueMicrotask(keep);
  });
  until.addEventListener("abort", unsubscribe);
  keep();
}
