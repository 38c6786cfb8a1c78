import { setTimeout as sleep } from "node:timers/promises";
import type { FullReply, ModelRequest } from "../harness/model.ts";
import type { Register } from "./register.ts";
import { answerOf, never, REPLY_USAGE } from "./stage.ts";

/** What becomes of a lane after its first tool call, and the status that it must then have. */
export const STATUS_OF = {
  answers: "succeeded",
  retries: "succeeded",
  refused: "failed",
  "cut off": "failed",
  "killed waiting": "failed",
  "killed mid-reply": "failed",
  stalls: "timed_out",
  "runs a long command": "timed_out",
} as const;
export type Fate = keyof typeof STATUS_OF;

/** A lane as its model saw it. */
export interface Tally {
  id: string;
  /** With its provider. */
  model: string;
  fate: Fate;
  /** How long its model thinks, so that lanes overlap in many ways. */
  thinkMs: number;
  requests: number;
  /** Whole replies sent. */
  replies: number;
  /** Those that the child has shown it read. */
  repliesRead: number;
  /** A reply's input was billed, and then its child was killed. */
  diedMidReply?: boolean;
}

export const UNASKED = { requests: 0, replies: 0, repliesRead: 0 };

export function noteRequest(lane: Tally) {
  lane.requests++;
  lane.repliesRead = lane.replies;
}

/** Gives `first` to a lane's first request, and its fate to the others. */
export async function replyTo(lane: Tally, request: ModelRequest, first: FullReply, register: Register) {
  const reply = lane.requests === 1 ? first : await fateOf(lane, request, register);
  return { ...reply, usage: REPLY_USAGE, onEnd: () => reply.error || lane.replies++ };
}

function fateOf(lane: Tally, request: ModelRequest, register: Register): FullReply | Promise<FullReply> {
  const text = answerOf(lane.id);
  switch (lane.fate) {
    case "answers":
      return { text };
    case "retries":
      return lane.requests === 2 ? { error: { status: 529, message: "Overloaded" } } : { text };
    case "refused":
      return { error: { status: 400, message: "Refused" } };
    case "cut off":
      return { text, stop: "length" };
    case "stalls":
      return never;
    case "runs a long command":
      return { calls: [{ name: "bash", args: { command: `: >${lane.id}.running; sleep 600` } }] };
    case "killed waiting":
      register.kill(lane.id);
      return never;
    case "killed mid-reply":
      return { text, pause: { after: "Answer", until: killMidReply(lane, request, register) } };
  }
}

async function killMidReply(lane: Tally, { closed, api }: ModelRequest, register: Register) {
  // A reply to a child that Esc has already stopped is never begun.
  const isBegun = await Promise.race([closed.then(() => false), sleep(0, true)]);
  // The other APIs bill nothing before a reply's end.
  lane.diedMidReply = isBegun && api === "anthropic-messages";
  await sleep(lane.thinkMs);
  register.kill(lane.id);
  return never;
}
