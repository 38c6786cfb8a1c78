const letterPairs = (text: string): Set<string> =>
  new Set([...text.toLowerCase()].map((letter, at, all) => letter + (all[at + 1] ?? "")));

/** The `count` names most like `wanted`, best first. Of two that are as like it, the shorter wins. */
export function nearest(wanted: string, names: string[], count: number): string[] {
  const wantedPairs = letterPairs(wanted);
  return names
    .map((name) => ({ name, shared: [...letterPairs(name)].filter((pair) => wantedPairs.has(pair)).length }))
    .sort((a, b) => b.shared - a.shared || a.name.length - b.name.length)
    .slice(0, count)
    .map(({ name }) => name);
}
