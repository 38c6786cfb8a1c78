import type { FullReply } from "../../scripts/harness/model.ts";
import type { PiEvent } from "../../scripts/harness/pi.ts";
import type { RunDetails } from "../../src/contract/result.ts";
import type { World } from "./world.ts";

export const isDelivery = (event: PiEvent) =>
  event.type === "message_end" && event.message.role === "custom" && event.message.customType === "dede-result";

/** The next background result from `events[from]` on, once the master has settled after it. */
export async function deliveryTo({ pi }: World, from: number): Promise<RunDetails & { text: string }> {
  const delivery = await pi.waitFor(isDelivery, from);
  await pi.waitFor(({ type }) => type === "agent_settled", pi.events.indexOf(delivery));
  return { ...delivery.message.details, text: delivery.message.content };
}

/** Runs one lane and gives its outcome, which from a pane comes as a later message. */
export async function outcomeOf(world: World, runtime: string, lane: object, more: FullReply = {}) {
  const from = world.pi.events.length;
  const result = await world.delegate(lane, { runtime }, more);
  const { text, results } = result.status === "running" ? await deliveryTo(world, from) : result;
  if (!results) throw new Error(text);
  return { ...results[0], text };
}
