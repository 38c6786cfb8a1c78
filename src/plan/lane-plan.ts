import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Config } from "../config/load.ts";
import type { Environment } from "../contract/environment.ts";
import type { Identity } from "../contract/identity.ts";
import type { Runtime } from "../contract/profiles.ts";
import type { LaneHeading, LaneResult } from "../contract/result.ts";
import type { Master } from "../host/master.ts";
import type { ChildRecord } from "../storage/child-record.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";

/** What the configuration adds to a child. It may hold keys, so it is never stored. */
export interface Settings {
  /** With the lane's own variables laid over it. */
  env: Environment;
  additionalArgs: string[];
}

/** What it takes to start a child, which is known before its goal has been written. */
export interface Launch {
  runtime: Runtime;
  identity: Identity;
  settings: Settings;
}

/** What planning may know of a child that exists. */
export interface EarlierChild {
  handle: string;
  record: ChildRecord;
  /** A running child can be steered only if nobody is waiting for it. */
  state: "running" | "steerable" | "idle" | "pane";
  /** The field that continues it, and the settings that it ran with. Without one, `whyEnded` says what happened. */
  offer: { field: "continueFrom" | "resume"; settings: Settings } | undefined;
  whyEnded: string;
  continuationIndex: number;
  lastTurn(): LaneResult | undefined;
}

export interface Planning {
  master: Master;
  config: Config;
  forkPoint: ForkPoint | undefined;
  /** The share of their inherited tokens that this session's latest forks on a model read from its cache. */
  forkHits(model: string): readonly number[];
  /** A script has many short agents, for which starting a process would be most of the time. */
  readersInProcess: boolean;
  find(handle: string): EarlierChild | { why: string };
}

/** What a child's conversation begins with. */
export type Origin =
  /** `lookup` is the master's conversation, for a child that may search it. */
  | { kind: "empty"; lookup?: ForkPoint | undefined }
  /** A fork that is known to miss the cache says nothing about how well the provider caches. */
  | { kind: "fork"; point: ForkPoint; expectsCache: boolean }
  | { kind: "copy"; from: EarlierChild; entries: SessionEntry[] }
  | { kind: "later turn"; of: EarlierChild };

export interface LanePlan {
  origin: Origin;
  launch: Launch;
  heading: LaneHeading;
  task: string;
}

/** A message for a lane that is still running. */
export interface Steering {
  steer: EarlierChild;
  id: string;
  task: string;
}

/** Records why a lane cannot run. Planning goes on, so that one error can name everything. */
export type Fault = (why: string) => undefined;
