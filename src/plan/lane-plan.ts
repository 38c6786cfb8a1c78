import type { Config } from "../config/load.ts";
import type { ChildSession, Identity } from "../contract/identity.ts";
import type { Runtime } from "../contract/profiles.ts";
import type { LaneHeading } from "../contract/result.ts";
import type { Master } from "../host/master.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";

/** What it takes to start a child, which is known before its goal has been written. */
export interface Launch {
  runtime: Runtime;
  identity: Identity;
  source: { kind: "empty" } | { kind: "fork"; point: ForkPoint } | { kind: "existing"; session: ChildSession };
}

/** One child's conversation across its turns. */
export interface Lineage {
  handle: string;
  runtime: Runtime;
  identity: Identity;
  session: ChildSession;
  /** How many times it has been continued. */
  index: number;
  /** The name that its last result gave the model, which may be a dated or routed one. */
  repliedAs?: string;
  /** Settles when the process of its last turn has gone. */
  stopped?: Promise<void>;
}

export type HandleField = "continueFrom" | "resume";

export type Found =
  | { kind: "idle"; lineage: Lineage; takes: HandleField | "either" }
  /** A background lane, which can be steered. */
  | { kind: "running"; identity: Identity }
  | { kind: "refused"; why: string };

export interface Planning {
  master: Master;
  config: Config;
  forkPoint: ForkPoint | undefined;
  find(handle: string): Found;
}

export interface LanePlan {
  origin: { kind: "new" } | { kind: "continued" | "resumed"; lineage: Lineage };
  launch: Launch;
  heading: LaneHeading;
  task: string;
  /** What `auto` runs instead, if the fork cannot repeat the master's request. */
  fallback?: LanePlan;
}

/** A message for a lane that is still running. */
export interface Steering {
  steer: string;
  identity: Identity;
  task: string;
}

/** Records why a lane cannot run. Planning goes on, so that one error can name everything. */
export type Fault = (why: string) => undefined;
