import type { Usage } from "../contract/usage.ts";

/** Everything a child can tell its master. Failure is an event too. */
export type ChildEvent =
  | { type: "told"; text: string }
  | { type: "text"; delta: string }
  | { type: "doing"; what: string }
  | { type: "reply"; text: string; stop: string; error: string; model: string }
  | { type: "usage"; model?: string; usage: Usage }
  | { type: "tool_start"; id: string; name: string; args: Record<string, unknown> }
  | { type: "tool_end"; id: string; failed: boolean }
  | { type: "declined"; question: string }
  | { type: "settled"; aborted: boolean }
  | { type: "failed"; cause: string };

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
}

/** Pi starts no run for such a task, so no event would ever come. */
export const TASK_INTERCEPTED = "An extension in the child took the task as its own input, so the model never saw it.";

export const PREFIX_MISMATCH = "something in the master rewrites its requests, and the child could not repeat that";
