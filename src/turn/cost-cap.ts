import { type Static, Type } from "typebox";
import { formatCost } from "../text/figures.ts";

/** In dollars. */
export const CostLimits = Type.Object({ lane: Type.Optional(Type.Number()), session: Type.Optional(Type.Number()) });
export type CostLimits = Static<typeof CostLimits>;

/** A spending limit, and the share of it that has gone. */
export interface Cap {
  share: number;
  /** Such as "the lane's cost limit of $1.00". */
  name: string;
}

/** The limit that a turn which has spent `laneCost` is nearest to. */
export function nearestCap(
  { lane, session }: CostLimits,
  laneCost: number,
  sessionCost: () => number,
): Cap | undefined {
  const caps: Cap[] = [];
  if (lane) caps.push({ share: laneCost / lane, name: `the lane's cost limit of ${formatCost(lane)}` });
  if (session)
    caps.push({ share: sessionCost() / session, name: `the session's cost limit of ${formatCost(session)}` });
  return caps.sort((one, other) => other.share - one.share)[0];
}
