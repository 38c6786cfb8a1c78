import type { Runtime } from "./profiles.ts";

/** One child or workflow run, as a list shows it. */
export interface ChildRow {
  id: string;
  handle: string;
  runtime: Runtime | "workflow";
  state: "queued" | "running" | "needs input" | "idle" | "unknown" | "closed";
  doing?: string;
  durationMs: number;
  cost: number;
}
