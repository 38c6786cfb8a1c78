import type { Brief } from "../child/brief.ts";
import type { Child } from "../turn/child.ts";

/** A child that has been started, perhaps on a guess. Until it is briefed and prompted, it has done nothing. */
export interface StartedChild extends Child {
  readonly isAlive: boolean;
  brief(brief: Brief): void;
  /** "outright" skips other extensions' shutdown hooks. Never rejects. */
  end(how: "politely" | "outright"): Promise<void>;
}
