import type { Runtime } from "./profiles.ts";
import type { LaneStatus } from "./result.ts";

/** One child or workflow run, as a list shows it. */
export interface ChildRow {
  id: string;
  handle: string;
  runtime: Runtime | "workflow";
  state: LaneStatus | "needs input" | "idle" | "unknown" | "closed";
  /** It answered, but the facts speak against it. */
  isDoubtful?: boolean;
  doing?: string;
  durationMs: number;
  cost: number;
}
