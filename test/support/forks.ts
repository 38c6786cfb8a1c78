import { expect } from "vitest";
import type { ModelRequest } from "../../scripts/harness/model.ts";

/** The cache marker moves to the newest message on every turn, and plain text is wrapped in a block to carry it. */
function unmarked(items: object[]) {
  return JSON.parse(JSON.stringify(items), (key, value) => {
    if (key === "cache_control") return undefined;
    return key === "content" && typeof value === "string" ? [{ type: "text", text: value }] : value;
  });
}

function partsOf({ body: { messages, input, ...fields }, headers: { "content-length": _, ...headers } }: ModelRequest) {
  return { fields: JSON.stringify(fields), headers, items: unmarked(messages ?? input) };
}

/** Checks that `later` has the fields and headers of `earlier` and begins with its messages. Gives what follows them. */
export function expectRepeated(earlier: ModelRequest, later: ModelRequest) {
  const [first, second] = [partsOf(earlier), partsOf(later)];
  expect({ ...second, items: second.items.slice(0, first.items.length) }).toEqual(first);
  return second.items.slice(first.items.length);
}
