import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Extension, ExtensionRunner } from "@earendil-works/pi-coding-agent";
import { runnerWith } from "./agent-session.ts";
import { handles, isInline } from "./extensions.ts";

export const CONTEXT_EVENTS = ["context", "context_with_system"];
/** An extension that listens to one of these follows the course of the master's conversation. */
const FOLLOWING = /^(turn_|message_|tool_execution_|agent_end|session_(before_)?(compact|tree))/;
/** More than a marker such as `[REDACTED]` adds to a conversation, and less than a summary does. */
const ADDED_CHARACTERS = 512;

function lengthOf(message: AgentMessage): number {
  const content = "content" in message ? message.content : "";
  if (typeof content === "string") return content.length;
  return content.reduce((sum, block) => sum + (block.type === "text" ? block.text.length : 0), 0);
}

/**
 * Sorts the master's `context` hooks by how they can serve a child. One that hides text may need its live state, such
 * as secrets that it read at start-up. One that prunes keeps state about the master's messages, and must never see others.
 */
export class ContextHooks {
  readonly #extensions: readonly Extension[];
  readonly #reshaping = new Set<Extension>();

  constructor(runner: ExtensionRunner, extensions: readonly Extension[]) {
    this.#extensions = extensions;
    const { emitContext } = runner;
    const watched = (): ExtensionRunner =>
      runnerWith(runner, { extensions: extensions.flatMap((each) => (this.#isLive(each) ? this.#watch(each) : each)) });
    runner.emitContext = function (messages) {
      return emitContext.call(this === runner ? watched() : this, messages);
    };
  }

  /** These run in the master. */
  get live(): Extension[] {
    return this.#extensions.filter((extension) => this.#isLive(extension));
  }

  /** A child's process loads these again, and keeps only that hook. */
  get copied(): Extension[] {
    return this.#extensions.filter(
      (each) => handles(each, ...CONTEXT_EVENTS) && !this.#isLive(each) && !isInline(each),
    );
  }

  #isLive(extension: Extension): boolean {
    if (!handles(extension, ...CONTEXT_EVENTS) || this.#reshaping.has(extension)) return false;
    if (isInline(extension)) return true;
    const otherEvents = [...extension.handlers.keys()].filter((event) => !CONTEXT_EVENTS.includes(event));
    // With no other source of state, a fresh copy hides all that the original does.
    const hasOtherState = otherEvents.length > 0 || extension.commands.size > 0;
    return hasOtherState && extension.tools.size === 0 && !otherEvents.some((event) => FOLLOWING.test(event));
  }

  /** Puts an observer on each side of the extension, to see whether it adds or drops messages or adds text. */
  #watch(extension: Extension): Pick<Extension, "path" | "handlers">[] {
    let before: number[] = [];
    const observer = (see: (lengths: number[]) => void): Pick<Extension, "path" | "handlers"> => {
      const handler = async (event: unknown): Promise<void> => see(Object(event).messages.map(lengthOf));
      return { path: extension.path, handlers: new Map(CONTEXT_EVENTS.map((event) => [event, [handler]])) };
    };
    const remember = observer((lengths) => {
      before = lengths;
    });
    const compare = observer((after) => {
      const hasGrown = after.some((length, index) => length > (before[index] ?? 0) + ADDED_CHARACTERS);
      if (hasGrown || after.length !== before.length) this.#reshaping.add(extension);
    });
    return [remember, extension, compare];
  }
}
