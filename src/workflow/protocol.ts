import type { ScriptError } from "../contract/workflow-state.ts";
import type { Facts } from "./agent.ts";

const MiB = 1024 * 1024;

export const SCRIPT_LIMITS = {
  sourceBytes: MiB / 4,
  /** Calls of agent(), of changes() and of workflow(), each. */
  agents: 64,
  promptBytes: MiB / 8,
  /** How long a script may compute while it waits for nothing. */
  busySeconds: 60,
  /** Calls of log(), and of phase(), that are passed on. */
  notes: 2000,
  callChars: MiB,
  valueChars: 16 * MiB,
  heapMb: 256,
  processMb: 512,
};

/** A checked script. `code` evaluates to an async function, and keeps the line numbers of the source. */
export interface Program {
  name: string;
  description: string;
  code: string;
}

export type { ScriptError };

export interface ScriptJob {
  program: Program;
  args: unknown;
  budget: number | null;
  limits: typeof SCRIPT_LIMITS;
}

/** Each is named for the function that asks it. */
export type Question =
  | { type: "agent"; prompt: unknown; options: unknown }
  | { type: "changes"; options: unknown }
  | { type: "workflow"; name: string };
export type Answer = { value?: unknown; facts?: Facts };
export type Reply = Answer & { id: number; spent: number; error?: string };
export type Note = { type: "log" | "phase"; text: string };
export type Ending =
  { type: "returned"; value: string; report: string | undefined } | { type: "failed"; error: ScriptError };
export type FromScript = (Question & { id: number }) | Note | Ending;
