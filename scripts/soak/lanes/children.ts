import { setTimeout as sleep } from "node:timers/promises";
import type { FullReply, ModelRequest } from "../../harness/model.ts";
import { noteRequest, replyTo, type Tally, UNASKED } from "../fates.ts";
import type { Findings } from "../findings.ts";
import type { Register } from "../register.ts";
import { laneOf, never, readNote } from "../stage.ts";
import type { LanePlan } from "./rounds.ts";

const LIMIT = 3;

/** macOS has no `flock` program. The lock belongs to the shell's descriptor, so it outlasts Perl. */
const FLOCK = `perl -MFcntl=:flock -e 'flock(STDIN, LOCK_EX | LOCK_NB) or exit 1' <&9`;
/** The `sleep` keeps the lock until it is ended, so the next writer gets it only if this one has wholly gone. */
const takeLock = {
  calls: [{ name: "bash", args: { command: `exec 9<>lock; ${FLOCK} && echo ALONE; sleep 600 >/dev/null 2>&1 &` } }],
};

export type Lane = LanePlan & Tally;

/** The model of one round's children. It deals each its fate, and watches the limit and the lease. */
export class Children {
  readonly lanes: Map<string, Lane>;
  readonly #working = new Set<Lane>();
  readonly #findings: Findings;
  readonly #register: Register;

  constructor(plans: LanePlan[], findings: Findings, register: Register) {
    this.lanes = new Map(plans.map((plan) => [plan.id, { ...plan, ...UNASKED }]));
    this.#findings = findings;
    this.#register = register;
  }

  async reply(request: ModelRequest): Promise<FullReply> {
    const lane = this.lanes.get(String(laneOf(request)));
    this.#findings.check(lane, `a request came from no lane of this round: ${request.lastUser.slice(-80)}`);
    if (!lane) return never;
    noteRequest(lane);
    this.#watch(lane, request);
    // A writer lingers with the lock, so that another that wrongly ran would meet it.
    await sleep(lane.thinkMs + (lane.writes && lane.requests === 2 ? 500 : 0));
    const isLast = lane.requests > (lane.fate === "retries" ? 2 : 1);
    if (isLast) void request.closed.then(() => this.#working.delete(lane));
    return replyTo(lane, request, lane.writes ? takeLock : readNote, this.#register);
  }

  #watch(lane: Lane, { toolResults }: ModelRequest) {
    const findings = this.#findings;
    const working = this.#working.add(lane).size;
    if (working === LIMIT) findings.count("requests at the limit");
    findings.check(working <= LIMIT, `${working} lanes were at work at once`);
    const processes = this.#register.alive().length;
    findings.check(processes <= LIMIT, `${processes} child Pis were alive at once`);
    const output = toolResults[0]?.text;
    if (output === undefined) return;
    if (lane.writes) findings.check(output.includes("ALONE"), `${lane.id} wrote beside another writer: ${output}`);
    else findings.check(output.includes("A note."), `${lane.id} could not read: ${output}`);
  }
}
