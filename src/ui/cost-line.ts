import { type Spending, sumUsage } from "../contract/usage.ts";
import { formatCost, formatTokens } from "../text/figures.ts";
import { counted, oneLine } from "../text/plain.ts";
import { DOT } from "./blocks.ts";

/** What the children of one master turn cost, dearest model first. */
export function costLine(children: number, spending: Spending): string {
  const models = Object.entries(spending).sort(([, one], [, other]) => other.cost.total - one.cost.total);
  const shares = models.map(
    ([model, { cost, totalTokens }]) =>
      `${oneLine(model, 80)} ${formatCost(cost.total)} (${formatTokens(totalTokens)} tokens)`,
  );
  const total = models.length === 1 ? [] : [formatCost(sumUsage(Object.values(spending)).cost.total)];
  return [`Delegated to ${counted(children, "child", "children")}`, ...total, ...shares].join(DOT);
}
