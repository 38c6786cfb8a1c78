import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AgentSession, FileEntry } from "@earendil-works/pi-coding-agent";
import type { Pin } from "../contract/identity.ts";
import { HANDOVER } from "../storage/sessions/fork-point.ts";

const idOf = (index: number): string => index.toString(16).padStart(8, "0");

/** Puts a fork's inherited messages before its own, in memory only, so that its file holds just its own turns. */
export function inherit(session: AgentSession, messages: readonly AgentMessage[]): void {
  const manager = session.sessionManager;
  if (manager.getEntry(idOf(0))) return;
  const timestamp = new Date().toISOString();
  const inherited = messages.map((message, index) => {
    const parentId = index > 0 ? idOf(index - 1) : null;
    return { type: "message", id: idOf(index), parentId, timestamp, message };
  });
  const own = manager
    .getEntries()
    .map((entry, index) => (index > 0 ? entry : { ...entry, parentId: idOf(messages.length - 1) }));
  // Every public way to add an entry would write it to the file.
  const loader = manager as unknown as { _loadEntries(entries: FileEntry[]): void };
  loader._loadEntries([manager.getHeader(), ...inherited, ...own] as FileEntry[]);
  session.refreshContext();
}

/** How many of these messages are inherited. None are once the child has compacted. */
export function inheritedCount(messages: readonly AgentMessage[], pin: Pin | undefined): number {
  if (!pin) return 0;
  const last = messages[pin.messages - 1];
  const block = last?.role === "assistant" ? last.content[0] : undefined;
  return block?.type === "text" && block.text === HANDOVER ? pin.messages : 0;
}
