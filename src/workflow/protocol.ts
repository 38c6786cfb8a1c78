import type { ScriptError } from "../contract/workflow-state.ts";

const MiB = 1024 * 1024;

export const SCRIPT_LIMITS = {
  sourceBytes: MiB / 4,
  agents: 64,
  /** Calls of log(), and of phase(), that are passed on. */
  notes: 2000,
  callChars: MiB / 4,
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

export type Question = { type: "agent"; prompt: unknown; options: unknown } | { type: "load"; name: string };
export type Reply = { id: number; spent: number; value?: unknown; error?: string };
export type Note = { type: "log" | "phase"; text: string };
export type Ending = { type: "returned"; value: string } | { type: "failed"; error: ScriptError };
export type FromScript = (Question & { id: number }) | Note | Ending;
