import type { ChildProcess } from "node:child_process";
import type { AgentMessage, AgentToolResult } from "@earendil-works/pi-agent-core";
import type { Api, AssistantMessage, Context, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ModelRoute, ModelRuntime, ToolResultEventResult } from "@earendil-works/pi-coding-agent";
import { attempt } from "../processes/timing.ts";
import { messageOf } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";

export type ToolOutcome = ToolCall &
  Pick<AgentToolResult<unknown>, "content" | "details" | "usage"> & { isError: boolean };
export type Verdict = { refusal: string } | { input: ToolCall["input"]; wantsResult: boolean };
type Headers = NonNullable<SimpleStreamOptions["headers"]>;
type Method<Asked, Answered> = (question: Asked, signal?: AbortSignal) => Promise<Answered>;

/** What stands between a child and its tools. A rejection blocks the call, or withholds its result. */
export interface Gate {
  checkCall: Method<ToolCall, Verdict>;
  checkResult: Method<ToolOutcome, ToolResultEventResult | undefined>;
  runTool: Method<ToolCall, AgentToolResult<unknown>>;
}

/** What the master does for a child. Everything here survives JSON, so that it can cross to another process. */
export interface MasterLink extends Gate {
  context: Method<AgentMessage[], AgentMessage[]>;
  request: Method<{ model: Model<Api>; context: Context; options: SimpleStreamOptions }, AssistantMessage>;
  route: Method<Parameters<ModelRuntime["resolveModel"]>, ModelRoute>;
  payload: Method<unknown, unknown>;
  headers: Method<Headers, Headers>;
}

export type Question<Name extends keyof MasterLink> = Parameters<MasterLink[Name]>[0];
export type Answer<Name extends keyof MasterLink> = ReturnType<MasterLink[Name]>;

type FromChild = { id: number; method: keyof MasterLink; question: unknown } | { id: number; cancel: true };
type FromMaster = { id: number; answer?: unknown; error?: string };

/** The child's end. A cancelled question is still answered, since an aborted request has a cost and a partial text. */
export function linkToMaster(): MasterLink {
  const waiting = new Map<number, PromiseWithResolvers<unknown>>();
  const send = (message: FromChild): unknown => process.send?.(message, () => {});
  const gone = new Error("The master has gone.");
  let questions = 0;
  process.on("message", ({ id, answer, error }: FromMaster) => {
    if (error === undefined) waiting.get(id)?.resolve(answer);
    else waiting.get(id)?.reject(new Error(error));
  });
  process.on("disconnect", () => {
    for (const { reject } of waiting.values()) reject(gone);
  });

  async function ask(method: keyof MasterLink, question: unknown, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    if (!process.connected) throw gone;
    const id = ++questions;
    const reply = Promise.withResolvers<unknown>();
    const cancel = (): unknown => send({ id, cancel: true });
    waiting.set(id, reply);
    signal?.addEventListener("abort", cancel);
    try {
      send({ id, method, question });
      return await reply.promise;
    } finally {
      waiting.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }
  return new Proxy({} as MasterLink, { get: (_, method: keyof MasterLink) => ask.bind(null, method) });
}

/** The master's end. */
export function serveChild(child: ChildProcess, link: MasterLink): void {
  const underWay = new Map<number, AbortController>();
  const send = (message: FromMaster): unknown => child.connected && child.send(message, () => {});

  async function answer(message: FromChild): Promise<void> {
    const { id } = message;
    if ("cancel" in message) return underWay.get(id)?.abort();
    const stop = new AbortController();
    underWay.set(id, stop);
    try {
      const method = link[message.method] as Method<unknown, unknown>;
      send({ id, answer: await method.call(link, message.question, stop.signal) });
    } catch (error) {
      send({ id, error: messageOf(error) });
    } finally {
      underWay.delete(id);
    }
  }
  child.on("message", (message: FromChild) => attempt(() => answer(message)));
}
