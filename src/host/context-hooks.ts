import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Extension, ExtensionRunner } from "@earendil-works/pi-coding-agent";
import { type Hooks, runnerWith } from "./agent-session.ts";
import { type Effect, effectsOf, originalsOf, type Sketch, sketchOf } from "./context-effects.ts";
import { handles, isInline } from "./extensions.ts";

export const CONTEXT_EVENTS = ["context", "context_with_system"];
/** An extension that listens to one of these follows the course of the master's conversation. */
const FOLLOWING = /^(turn_|message_|tool_execution_|agent_end|session_(before_)?(compact|tree))/;
const HIDING = /redact|secret|mask|scrub|censor|conceal|privacy|vault|\bpii\b|\bhid(e|den)\b/i;

/** Puts a handler on each side of an extension's. What `review` returns takes the place of that extension's result. */
function around(
  extension: Extension,
  review: (before: Sketch[], after: AgentMessage[]) => AgentMessage[] | undefined,
): Hooks[] {
  const hooks = (see: (messages: AgentMessage[]) => AgentMessage[] | undefined): Hooks => {
    const handler = async (event: unknown): Promise<unknown> => {
      const messages = see(Object(event).messages);
      return messages && { messages };
    };
    const events = CONTEXT_EVENTS.filter((event) => handles(extension, event));
    return { path: extension.path, handlers: new Map(events.map((event) => [event, [handler]])) };
  };
  let before: Sketch[] = [];
  const remember = (messages: AgentMessage[]): undefined => {
    before = messages.map(sketchOf);
  };
  return [hooks(remember), extension, hooks((after) => review(before, after))];
}

/** For a child's messages. Any message that the extension adds is about the master's conversation. */
export function withoutAdditions(extension: Extension): Hooks[] {
  return around(extension, (before, after) => {
    const originals = originalsOf(before, after.map(sketchOf));
    const kept = after.filter(({ role }, index) => role === "system" || originals[index]);
    return kept.length < after.length ? kept : undefined;
  });
}

function looksLikeRedactor({ path, handlers, commands, tools }: Extension): boolean {
  const otherEvents = [...handlers.keys()].filter((event) => !CONTEXT_EVENTS.includes(event));
  // With no other source of state, a fresh copy hides all that the original does.
  if (otherEvents.length + commands.size + tools.size === 0) return false;
  if (tools.size === 0 && !otherEvents.some((event) => FOLLOWING.test(event))) return true;
  // A pruner has the same shape, so only its own words can tell.
  const code = CONTEXT_EVENTS.flatMap((event) => handlers.get(event) ?? []);
  return HIDING.test([...path.split(/[/\\]/).slice(-3), ...commands.keys(), ...tools.keys(), ...code].join(" "));
}

/**
 * Sorts the master's `context` hooks by how they can serve a child. One that hides text may need its live state, such
 * as secrets that it read at start-up. One that prunes keeps state about the master's messages, and must never see others.
 */
export class ContextHooks {
  readonly #extensions: readonly Extension[];
  /** What each has been seen to do to the master's messages. */
  readonly #effects = new Map<Extension, Set<Effect>>();

  constructor(runner: ExtensionRunner, extensions: readonly Extension[]) {
    this.#extensions = extensions;
    const { emitContext } = runner;
    const watched = (): ExtensionRunner =>
      runnerWith(runner, { extensions: this.#all.flatMap((extension) => this.#watch(extension)) });
    runner.emitContext = function (messages) {
      const isForMaster = this === runner;
      return emitContext.call(isForMaster ? watched() : this, messages);
    };
  }

  /** These run in the master. */
  get live(): Extension[] {
    return this.#all.filter((extension) => this.#isLive(extension));
  }

  /** A child's process loads these again, and keeps only that hook. */
  get copied(): Extension[] {
    return this.#all.filter((extension) => !this.#isLive(extension) && !isInline(extension));
  }

  get #all(): Extension[] {
    return this.#extensions.filter((extension) => handles(extension, ...CONTEXT_EVENTS));
  }

  /** What it has been seen to do counts for more than what it looks like. */
  #isLive(extension: Extension): boolean {
    const effects = this.#effects.get(extension);
    if (effects?.has("prunes")) return false;
    if (effects?.has("hides")) return true;
    return !effects?.has("adds") && (isInline(extension) || looksLikeRedactor(extension));
  }

  #watch(extension: Extension): Hooks[] {
    const effects = this.#effects.get(extension) ?? new Set();
    this.#effects.set(extension, effects);
    if (effects.has("prunes")) return [extension];
    return around(extension, (before, after): undefined => {
      for (const effect of effectsOf(before, after.map(sketchOf))) effects.add(effect);
    });
  }
}
