import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { EarlierChild, Planning } from "./lane-plan.ts";
import type { Past } from "./task.ts";

/** The goals of turns that ended before the model heard them, oldest first. `told` is what the conversation holds. */
function unheardGoals(child: EarlierChild, told: string[], planning: Planning): string[] {
  const last = child.lastTurn();
  if (!last || last.usage.totalTokens > 0 || told.some((text) => text.includes(last.goal))) return [];
  const source = last.startedFrom ? planning.find(last.startedFrom) : undefined;
  // One with later turns may have had them after this copy was made.
  const hasSource = source && "record" in source && source.continuationIndex === 0;
  return [...(hasSource ? unheardGoals(source, told, planning) : []), last.goal];
}

/** What a child that goes on with these entries must be told about them. */
export function pastOf(child: EarlierChild, entries: SessionEntry[], planning: Planning): Past {
  const told = entries.flatMap((entry) =>
    entry.type === "message" && entry.message.role === "user" ? contentText(entry.message.content) : [],
  );
  const unheard = unheardGoals(child, told, planning);
  return { earlier: child.record.identity, last: child.lastTurn(), hasBegun: told.length > 0, unheard };
}
