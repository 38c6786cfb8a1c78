import type { Extension, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { DELEGATE_TOOL } from "../contract/call.ts";
import { within } from "../processes/timing.ts";

/** The events through which an extension can stop a tool call, or hide something from the model. */
const GUARDING = ["tool_call", "tool_result", "context", "context_with_system", "before_provider_request"];

/** Neither this package nor a part of Pi. */
export const isThirdParty = ({ path, tools }: Extension): boolean =>
  !tools.has(DELEGATE_TOOL) && !path.startsWith("builtin:");

/** A program that embeds Pi passed it as a function, so there is no file for another process to load. */
export const isInline = ({ path }: Extension): boolean => path.startsWith("<");

export const handles = (extension: Extension, ...events: string[]): boolean =>
  events.some((event) => extension.handlers.get(event)?.length);

export const isGuard = (extension: Extension): boolean => isThirdParty(extension) && handles(extension, ...GUARDING);

const CONNECTING_MS = 15_000;

/** Waits, within a limit, for tools that are on their way, such as those of an MCP server that is connecting. */
export async function pendingTools(pi: ExtensionAPI): Promise<void> {
  // Pi 1.9.1 cannot say.
  const pending = pi.getPendingNamespaces?.() ?? [];
  await within(CONNECTING_MS, Promise.allSettled(pending.map(({ ready }) => ready)));
}
