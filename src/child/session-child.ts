import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../text/plain.ts";
import { type Child, type ChildEvent, TASK_INTERCEPTED } from "../turn/child.ts";
import { fromPiEvent } from "../turn/pi-events.ts";

/** A session in this process, as a `Child`: an in-process lane, or a pane seen from inside. */
export class SessionChild implements Child {
  readonly #listeners = new Set<(event: ChildEvent) => void>();
  #session: AgentSession | undefined;

  attach(session: AgentSession): () => void {
    this.#session = session;
    return session.subscribe((event) => {
      for (const ours of fromPiEvent(event)) this.#emit(ours);
    });
  }

  subscribe(listener: (event: ChildEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  prompt(text: string): Promise<void> {
    return new Promise((resolve, reject) => {
      const preflightResult = (how: string): void =>
        how === "handled" ? reject(new Error(TASK_INTERCEPTED)) : resolve();
      const options = { expandPromptTemplates: false, source: "extension", streamingBehavior: "steer" } as const;
      this.#session?.prompt(text, { ...options, preflightResult }).catch((error: unknown) => {
        this.#emit({ type: "failed", cause: messageOf(error) });
        resolve();
      });
    });
  }

  async steer(text: string): Promise<void> {
    await this.#session?.steer(text, undefined, { source: "extension" }).catch(() => {});
  }

  async takeUnread(): Promise<string[]> {
    const { steering = [], followUp = [] } = this.#session?.clearQueue() ?? {};
    return [...steering, ...followUp];
  }

  async abort(): Promise<void> {
    this.#session?.clearQueue();
    await this.#session?.abort().catch(() => {});
  }

  #emit(event: ChildEvent): void {
    for (const listener of this.#listeners) listener(event);
  }
}
