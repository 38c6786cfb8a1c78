import type { Identity } from "../../contract/identity.ts";
import type { LaneHeading } from "../../contract/result.ts";
import type { Stamp } from "../../processes/liveness.js";
import type { ChildRecord } from "../../storage/child-record.ts";
import type { Site } from "../../work/site.ts";

/** What a pane is told when it opens. It is a file, so it holds no key and no configured value. */
export interface PaneBrief {
  identity: Identity;
  /** The heading of the turns that a person starts. */
  heading: LaneHeading;
  site: Site;
  copy: ChildRecord["copy"];
  seed: ChildRecord["seed"];
  prefixFile: string;
  /** The master's guards. The pane does not start without them. */
  guards: string[];
  /** Session entries for those guards to find when they start. */
  guardState: { customType: string; data?: unknown }[];
  /** The variables whose values must not be quoted in an error. */
  secretNames: string[];
  /** A pane closes when this process has gone and there is no such session to return to. */
  master: { process: Stamp; sessionFile: string | undefined };
}
