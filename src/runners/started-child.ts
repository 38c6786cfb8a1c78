import type { ServedBrief } from "../child/brief.ts";
import type { MasterLink } from "../child/link.ts";
import { CHILD_VARIABLE, type Environment } from "../contract/environment.ts";
import type { Master } from "../host/master.ts";
import type { Lifeline } from "../processes/lifeline.ts";
import type { Child } from "../turn/child.ts";

/** A child that has been started. Until it is briefed and prompted, it has done nothing. */
export interface StartedChild extends Child {
  readonly lifeline: Lifeline | undefined;
  brief(brief: ServedBrief, link: MasterLink): void;
  /** Resolves when it and its commands have gone. Never rejects. */
  end(): Promise<void>;
}

/** Herdr's variables would let a child pass for the master's pane. */
export function childEnvironment({ agentDir }: Master, ...layers: Environment[]): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HERDR_"));
  return Object.assign(Object.fromEntries(inherited), ...layers, {
    PI_CODING_AGENT_DIR: agentDir,
    [CHILD_VARIABLE]: "1",
  });
}
