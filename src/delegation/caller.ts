import type { Starter } from "../storage/journal/records.ts";
import type { ChildEvent } from "../turn/child.ts";

/** Who a lane is for. */
export interface Caller {
  /** A tool call waits for the result, a script takes it, or it is delivered later. */
  kind: "call" | "script" | "delivery";
  by: Starter;
  /** Whose prepared processes and copies the lane may use. For a script, its run's handle. */
  owner: string;
  /** Nobody is waiting for it, so it gives way to those who are. */
  isDetached: boolean;
  signal?: AbortSignal | undefined;
  onEvent?(event: ChildEvent): void;
  /** Asked when the lane gets its slot. A string is the reason not to start. */
  veto?(): string | undefined;
}
