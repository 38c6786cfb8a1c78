import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Pin } from "../contract/identity.ts";
import { wrapHook } from "../host/agent-session.ts";
import { HANDOVER } from "../storage/sessions/fork-point.ts";
import { digestOf } from "../storage/sessions/payload-digest.ts";
import { PREFIX_MISMATCH } from "../turn/child.ts";

function isHandover(message: AgentMessage | undefined): boolean {
  const block = message?.role === "assistant" ? message.content[0] : undefined;
  return block?.type === "text" && block.text === HANDOVER;
}

/** Makes each request of a fork begin exactly as the master's did, until the child compacts. */
export function pinPrefix({ agent }: AgentSession, pin: Pin, until: AbortSignal): void {
  let pinned = false;
  let verified = false;
  wrapHook(agent, "transformContext", until, (inner) => async (messages, signal) => {
    pinned = isHandover(messages[pin.messages - 1]);
    // The master's hooks have had their turn at the inherited part.
    const own = pinned ? messages.slice(pin.messages) : messages;
    const transformed = (await inner?.(own, signal)) ?? own;
    if (!pinned) return transformed;
    return [...messages.slice(0, pin.messages), ...transformed.filter(({ role }) => role !== "system")];
  });
  wrapHook(agent, "onPayload", until, (inner) => async (payload, model) => {
    const final = (await inner?.(payload, model)) ?? payload;
    if (!pinned) return final;
    // The master may redact its payload, and then our copy of the text must not leave. This throw stops the request.
    if (!verified && pin.digest && digestOf(final, pin.digest.items)?.sha256 !== pin.digest.sha256)
      throw new Error(`Nothing was sent: ${PREFIX_MISMATCH}.`);
    verified = true;
    return pin.cacheKey ? { ...(final as object), prompt_cache_key: pin.cacheKey } : final;
  });
}
