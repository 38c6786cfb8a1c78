import { type Static, Type } from "typebox";

const parts = { input: Type.Number(), output: Type.Number(), cacheRead: Type.Number(), cacheWrite: Type.Number() };

export const Usage = Type.Object({
  ...parts,
  totalTokens: Type.Number(),
  cost: Type.Object({ ...parts, total: Type.Number() }),
});
export type Usage = Static<typeof Usage>;

/** Usage by `provider/model`. */
export const Spending = Type.Record(Type.String(), Usage);
export type Spending = Record<string, Usage>;

export function sumUsage(usages: readonly Usage[]): Usage {
  // A provider extension may leave a figure out, and one NaN would spoil the master's whole total.
  const sum = (pick: (usage: Usage) => unknown): number =>
    usages.map(pick).reduce<number>((total, part) => total + (Number.isFinite(part) ? Number(part) : 0), 0);
  return {
    input: sum((usage) => usage.input),
    output: sum((usage) => usage.output),
    cacheRead: sum((usage) => usage.cacheRead),
    cacheWrite: sum((usage) => usage.cacheWrite),
    totalTokens: sum((usage) => usage.totalTokens),
    cost: {
      input: sum((usage) => usage.cost?.input),
      output: sum((usage) => usage.cost?.output),
      cacheRead: sum((usage) => usage.cost?.cacheRead),
      cacheWrite: sum((usage) => usage.cost?.cacheWrite),
      total: sum((usage) => usage.cost?.total),
    },
  };
}

export function addSpending(spending: Spending, model: string, usage: Usage): Spending {
  const before = Object.hasOwn(spending, model) ? spending[model] : undefined;
  return { ...spending, [model]: sumUsage(before ? [before, usage] : [usage]) };
}

export const costOf = (spending: Spending): number => sumUsage(Object.values(spending)).cost.total;

export const promptTokens = (usage: Usage): number => usage.input + usage.cacheRead + usage.cacheWrite;
