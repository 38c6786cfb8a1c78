import type { Sandbox } from "../harness/sandbox.ts";
import type { Job, Probes, Step } from "./jobs.ts";
import type { Stage } from "./stage.ts";

/** What a person has installed and done, and what must then hold. */
export interface Setup {
  name: string;
  /** Paths for Pi's `packages` setting. Published ones are installed on the way. */
  packages(): string[];
  /** Writes its configuration. */
  prepare?(sandbox: Sandbox): void;
  args?(sandbox: Sandbox): string[];
  /** What the person types first. */
  commands?: string[];
  /** What the master then calls by itself, before any lane. */
  firstCall?: Step;
  /** Its tools that the person grants to scouts. */
  grants?: string[];
  probes?: Probes;
  /** Where its tools really work, if that is not the project. */
  remoteTree?(sandbox: Sandbox): string;
  /** Throws if something of its own went wrong, once every lane has ended. */
  check?(stage: Stage): void;
  /** A child needs its own copy of a `context` hook, so an `in-process` lane must say that it ran as a process. */
  needsProcess?: true;
}

/** A row of the table. */
export interface Case {
  name: string;
  setups: Setup[];
  /** By runtime. */
  jobs: Record<string, Job[]>;
  compiled?: true;
}
