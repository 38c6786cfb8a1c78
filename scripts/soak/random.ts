import { createHash } from "node:crypto";

/** The same seed gives the same choices. Timing still differs from run to run. */
export function seeded(seed: string) {
  let drawn = 0;
  const below = (limit: number) => createHash("sha256").update(`${seed}:${drawn++}`).digest().readUInt32BE() % limit;
  return {
    below,
    percent: (chance: number) => below(100) < chance,
    among: <Item>(items: Item[]): Item | undefined => items[below(items.length || 1)],
    weighted<Choice extends string>(weights: Record<Choice, number>) {
      const tickets = Object.entries<number>(weights).flatMap(([choice, weight]) => Array<string>(weight).fill(choice));
      return tickets[below(tickets.length)] as Choice;
    },
  };
}

export type Random = ReturnType<typeof seeded>;
