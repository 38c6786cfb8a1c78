import type { Brief } from "../child/brief.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import type { Child } from "../turn/child.ts";
import type { Workspace } from "./workspace.ts";

/** A child that has been started, perhaps on a guess. Until it is briefed and prompted, it has done nothing. */
export interface StartedChild extends Child {
  readonly isAlive: boolean;
  brief(brief: Brief): void;
  /** "outright" skips other extensions' shutdown hooks. Never rejects. */
  end(how: "politely" | "outright"): Promise<void>;
}

export type Runner = (master: Master, launch: Launch, workspace: Workspace) => StartedChild;
