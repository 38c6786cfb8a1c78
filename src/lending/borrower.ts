import type { ExtensionContext, ExtensionRunner, ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { callableTools } from "../contract/identity.ts";
import { runnerWith } from "../host/agent-session.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import type { ChildEvent } from "../turn/child.ts";
import type { Workplace } from "../work/workplace.ts";

/** The turn of a child that the master's extensions serve. */
export interface Borrower {
  id: string;
  launch: Launch;
  sessionId: string;
  lifelineFolder: string | undefined;
  /** Absent for a child that cannot write. */
  workplace: Workplace | undefined;
  /** What its tool calls may need has been written. */
  ready: Promise<unknown> | undefined;
  emit(event: ChildEvent): void;
  stop(reason: string): void;
}

/** Pi's context has getters, which plain assignment cannot replace. */
function withValues(context: ExtensionContext, values: Partial<ExtensionToolContext>): ExtensionContext {
  return Object.defineProperties(context, Object.getOwnPropertyDescriptors(values));
}

/** Handlers find the child's model and signal in their context. They cannot abort, compact or end the master. */
export function runnerFor(
  { launch: { identity }, stop }: Borrower,
  master: Master,
  signal: AbortSignal,
): ExtensionRunner {
  const abort = (): void => stop("One of the master's extensions stopped it.");
  const createContext = (): ExtensionContext =>
    withValues(master.runner.createContext(), {
      model: master.findModel(identity.model),
      thinkingLevel: identity.thinking,
      signal,
      abort,
      shutdown: abort,
      compact: () => {},
      isIdle: () => false,
    });
  return runnerWith(master.runner, { createContext });
}

/** A tool works in the child's folder, and can call only the child's tools. */
export function toolContextFor(
  { launch: { identity }, workplace }: Borrower,
  runner: ExtensionRunner,
  callId: string,
  signal: AbortSignal,
): ExtensionToolContext {
  const own = runner.createToolContext(callId, signal);
  const allowed = identity.worktree ? [] : identity.tools;
  const executeTool: ExtensionToolContext["executeTool"] = (name, args, options) =>
    allowed.includes(name)
      ? own.executeTool(name, args, options)
      : Promise.reject(new Error(`${name} is not available to this child.`));
  const tools = own.tools.filter(({ name }) => callableTools(identity).includes(name));
  const cwd = workplace?.paths?.cwd ?? own.cwd;
  return withValues(runner.createContext(), { cwd, tools, executeTool }) as ExtensionToolContext;
}
