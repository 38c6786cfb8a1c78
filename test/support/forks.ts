import { expect } from "vitest";
import { createMeter, type MeterMode } from "../../scripts/harness/meter.ts";
import type { FullReply, ModelRequest } from "../../scripts/harness/model.ts";
import type { World } from "./world.ts";

/** The cache marker moves to the newest message on every turn, and plain text is wrapped in a block to carry it. */
function unmarked(items: object[]) {
  return JSON.parse(JSON.stringify(items), (key, value) => {
    if (key === "cache_control") return undefined;
    if (key === "content" && Array.isArray(value)) return value.filter((block) => !block.cachePoint);
    return key === "content" && typeof value === "string" ? [{ type: "text", text: value }] : value;
  });
}

function partsOf(request: ModelRequest) {
  const { messages, input, contents, ...fields } = request.body;
  // Amazon's client signs each request.
  const varying =
    request.api === "bedrock-converse-stream" ? /^(content-length|authorization|.*amz-.*)$/ : /^content-length$/;
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !varying.test(name)));
  return { fields: JSON.stringify(fields), headers, items: unmarked(messages ?? input ?? contents) };
}

/** Checks that `later` has the fields and headers of `earlier` and begins with its messages. Gives what follows them. */
export function expectRepeated(earlier: ModelRequest, later: ModelRequest) {
  const [first, second] = [partsOf(earlier), partsOf(later)];
  expect({ ...second, items: second.items.slice(0, first.items.length) }).toEqual(first);
  return second.items.slice(first.items.length);
}

/** Delegates, and gives the master's request that made the call with the children's requests. */
export async function observe(world: World, lanes: object | object[], call: object = {}, more: FullReply = {}) {
  const [masters, children] = [world.masterRequests().length, world.childRequests().length];
  const { results, text } = await world.delegate(lanes, call, more);
  return { master: world.masterRequests()[masters], children: world.childRequests().slice(children), results, text };
}

/** From now on, the world's Anthropic models report input as a provider would. A reply's own `usage` still wins. */
export function meter({ model }: World, mode: MeterMode): void {
  const [read, script] = [createMeter(mode), model.script];
  model.script = async (request) => {
    const reading = request.api === "anthropic-messages" ? read(request.body) : undefined;
    const said = await script(request);
    const reply = typeof said === "string" ? { text: said } : said;
    reading?.publish();
    return { ...reply, usage: { ...reading?.usage, ...reply.usage } };
  };
}
