import type { Usage } from "../contract/usage.ts";

/** Everything a child can tell its master. Failure is an event too. */
export type ChildEvent =
  | { type: "told"; text: string }
  | { type: "text"; delta: string }
  | { type: "doing"; what: string }
  | { type: "reply"; text: string; hasCalls: boolean; stop: string; error: string; model: string }
  | { type: "usage"; model?: string; usage: Usage }
  | { type: "tool_start"; id: string; name: string; args: Record<string, unknown> }
  | { type: "refused"; id: string; why: string }
  /** `outcome` is how a shell command ended, if its result says. */
  | { type: "tool_end"; id: string; failed: boolean; outcome?: string | undefined }
  /** An extension's edit or write succeeded, and the file on this machine is as it was. */
  | { type: "wrote_elsewhere"; path: string }
  /** Without a question, the wait for the person is over. */
  | { type: "asking"; question: string | undefined }
  | { type: "declined"; question: string }
  | { type: "settled"; aborted: boolean }
  | { type: "failed"; cause: string };

export interface ToolCall {
  id: string;
  name: string;
  input: Record<string, unknown>;
}

export type EventOf<Type> = Extract<ChildEvent, { type: Type }>;

/** Ends a child's processes from outside, for when the master is suspended and cannot keep the deadline itself. */
export interface Backstop {
  /** Replaces any earlier time. Without one, it waits. */
  arm(ms: number | undefined): void;
  hasFired(): boolean;
}

/** One live Pi conversation. Only `prompt` may reject. */
export interface Child {
  /** Returns the function that ends the subscription. */
  subscribe(listener: (event: ChildEvent) => void): () => void;
  /** Resolves once the child has taken the task and begun. */
  prompt(text: string): Promise<void>;
  /** Queues a message for the child to read after its current step. */
  steer(text: string): Promise<void>;
  /** Empties the queue and returns what the child never read. */
  takeUnread(): Promise<string[]>;
  abort(): Promise<void>;
  readonly backstop?: Backstop | undefined;
}

/** Pi starts no run for such a task, so no event would ever come. */
export const TASK_INTERCEPTED = "An extension in the child took the task as its own input, so the model never saw it.";
