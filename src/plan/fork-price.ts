import type { AssistantMessage } from "@earendil-works/pi-ai";
import { promptTokens, sumUsage } from "../contract/usage.ts";
import type { Master } from "../host/master.ts";
import type { Planning } from "./lane-plan.ts";

/** Providers cache nothing shorter, and forget after about this long, so a miss there says nothing. */
const SMALLEST_CACHED = 1024;
const CACHE_LIFE_MS = 5 * 60_000;
const REPLIES_WEIGHED = 5;
/** For a model that lists no prices, such as a local one, but has been seen to cache. */
const USUAL_CACHE_PRICE = 0.1;

/** For each of the master's latest requests, the share of the one before it that came from the cache. */
function masterHits(model: string, { session }: Master): number[] {
  const isOnModel = (reply: AssistantMessage): boolean => `${reply.provider}/${reply.model}` === model;
  const replies = session.messages
    .filter((message) => message.role === "assistant")
    .filter((reply) => promptTokens(sumUsage([reply.usage])) > 0)
    .slice(-REPLIES_WEIGHED);
  return replies.slice(1).flatMap((reply, index) => {
    const before = replies[index] ?? reply;
    // After a compaction, the later request is the shorter.
    const repeated = Math.min(promptTokens(before.usage), promptTokens(reply.usage));
    const couldHit = repeated >= SMALLEST_CACHED && reply.timestamp - before.timestamp < CACHE_LIFE_MS;
    const isEvidence = isOnModel(before) && isOnModel(reply) && (couldHit || reply.usage.cacheRead >= SMALLEST_CACHED);
    return isEvidence ? Math.min(1, reply.usage.cacheRead / repeated) : [];
  });
}

/** What one rereading of `tokens` on the master's model is billed as, in uncached tokens. */
export function billedTokens(tokens: number, model: string, { master, forkHits }: Planning): number {
  const { input = 0, cacheRead = 0 } = master.findModel(model)?.cost ?? {};
  const listedPrice = input > 0 && cacheRead > 0 ? cacheRead / input : undefined;
  const [own, forks] = [masterHits(model, master), forkHits(model)];
  // A fork follows the master's request at once, so it does as well as the master's best, unless forks have done worse.
  const evidence: number[] = [];
  if (own.length > 0) evidence.push(Math.max(...own));
  if (forks.length > 0) evidence.push(forks.reduce((sum, hit) => sum + hit) / forks.length);
  const promised = listedPrice === undefined ? 0 : 1;
  const hit = evidence.length > 0 ? Math.min(...evidence) : promised;
  return Math.round(tokens * (hit * (listedPrice ?? USUAL_CACHE_PRICE) + 1 - hit));
}
