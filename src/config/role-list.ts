import { oneLine } from "../text/plain.ts";

const LIST_BYTES = 1000;
const DESCRIPTION_BYTES = [80, 40];

const fits = (list: string): boolean => Buffer.byteLength(JSON.stringify(list)) <= LIST_BYTES;
// Claude Code writes a description's line breaks as a backslash and an n.
const firstSentence = (text: string): string => text.split(/(?<!\b(?:e\.g|i\.e|vs))[.。](?:\s|$)|\\n/, 1)[0] ?? "";

/** The roles as the master reads them. The same roles give the same text in any order and locale, for the cache. */
export function listRoles(roles: { name: string; description: string; writes: boolean }[]): string {
  const sorted = roles.toSorted((a, b) => (a.name.toLowerCase() < b.name.toLowerCase() ? -1 : 1));
  const names = sorted.map(({ name, writes }) => (writes ? `${name} (writes)` : name));
  const described = (bytes: number): string =>
    sorted.map(({ description }, at) => `${names[at]}: ${oneLine(firstSentence(description), bytes)}`).join("\n");
  const whole = [...DESCRIPTION_BYTES.map(described), names.join(", ")].find(fits);
  if (whole !== undefined) return whole;

  const first = (count: number): string => [...names.slice(0, count), `and ${names.length - count} more`].join(", ");
  let count = 0;
  while (fits(first(count + 1))) count++;
  return first(count);
}
