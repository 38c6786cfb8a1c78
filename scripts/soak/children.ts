import { readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CHILD_VARIABLE } from "../../src/contract/environment.ts";
import type { FullReply, ModelRequest } from "../harness/model.ts";
import { processesWith } from "../harness/processes.ts";
import type { Findings } from "./findings.ts";
import { type LanePlan, markOf } from "./rounds.ts";
import { answerOf, laneOf, never, REPLY_USAGE, readNote } from "./stage.ts";

const LIMIT = 3;

/** The `sleep` keeps the lock until it is ended, so the next writer gets it only if this one has wholly gone. */
const takeLock = {
  calls: [{ name: "bash", args: { command: "exec 9>lock; flock -n 9 && echo ALONE; sleep 600 >/dev/null 2>&1 &" } }],
};

/** A lane as its model saw it. */
export interface Lane extends LanePlan {
  requests: number;
  /** Whole replies sent. */
  replies: number;
  /** Those that the child has shown it read, by asking again. */
  repliesRead: number;
  /** A reply's input was billed, and then its child was killed. */
  diedMidReply?: boolean;
}

function kill(id: string) {
  for (const { pid, command } of processesWith(Object.entries(markOf(id)).map((pair) => pair.join("="))))
    if (command === "pi") process.kill(pid, "SIGKILL");
}

function childPisOf(master: number) {
  const isPi = (pid: string) => {
    try {
      const isMarked = readFileSync(`/proc/${pid}/environ`).includes(`${CHILD_VARIABLE}=1`);
      return isMarked && readlinkSync(`/proc/${pid}/exe`) === process.execPath;
    } catch {
      return false;
    }
  };
  return readFileSync(`/proc/${master}/task/${master}/children`, "utf8").split(" ").filter(isPi).length;
}

/** The model of one round's children. It deals each its fate, and watches the limit and the lease. */
export class Children {
  readonly lanes: Map<string, Lane>;
  readonly #working = new Set<Lane>();
  readonly #findings: Findings;
  readonly #masterPid: number;

  constructor(plans: LanePlan[], findings: Findings, masterPid: number) {
    this.lanes = new Map(plans.map((plan) => [plan.id, { ...plan, requests: 0, replies: 0, repliesRead: 0 }]));
    this.#findings = findings;
    this.#masterPid = masterPid;
  }

  async reply(request: ModelRequest): Promise<FullReply> {
    const lane = this.lanes.get(String(laneOf(request)));
    this.#findings.check(lane, `a request came from no lane of this round: ${request.lastUser.slice(-80)}`);
    if (!lane) return never;
    lane.requests++;
    lane.repliesRead = lane.replies;
    this.#watch(lane, request);
    // A writer lingers with the lock, so that another that wrongly ran would meet it.
    await sleep(lane.thinkMs + (lane.writes && lane.requests === 2 ? 500 : 0));
    const isLast = lane.requests > (lane.fate === "retries" ? 2 : 1);
    if (isLast) void request.closed.then(() => this.#working.delete(lane));
    const reply: FullReply =
      lane.requests === 1 ? (lane.writes ? takeLock : readNote) : await this.#fateOf(lane, request);
    return { ...reply, usage: REPLY_USAGE, onEnd: () => reply.error || lane.replies++ };
  }

  #fateOf(lane: Lane, { closed }: ModelRequest): FullReply | Promise<FullReply> {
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
      case "killed waiting":
        kill(lane.id);
        return never;
      case "killed mid-reply":
        return { text, pause: { after: "Answer", until: this.#killMidReply(lane, closed) } };
    }
  }

  async #killMidReply(lane: Lane, closed: Promise<void>) {
    // A reply to a child that Esc has already stopped is never begun.
    lane.diedMidReply = await Promise.race([closed.then(() => false), sleep(0, true)]);
    await sleep(lane.thinkMs);
    kill(lane.id);
    return never;
  }

  #watch(lane: Lane, { toolResults }: ModelRequest) {
    const findings = this.#findings;
    const working = this.#working.add(lane).size;
    if (working === LIMIT) findings.count("requests at the limit");
    findings.check(working <= LIMIT, `${working} lanes were at work at once`);
    const processes = childPisOf(this.#masterPid);
    findings.check(processes <= LIMIT, `${processes} child Pis were alive at once`);
    const output = toolResults[0]?.text;
    if (output === undefined) return;
    if (lane.writes) findings.check(output.includes("ALONE"), `${lane.id} wrote beside another writer: ${output}`);
    else findings.check(output.includes("A note."), `${lane.id} could not read: ${output}`);
  }
}
