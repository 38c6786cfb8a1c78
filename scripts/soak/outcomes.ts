import type { LaneResult } from "../../src/contract/result.ts";
import { costOf } from "../harness/catalogue.ts";
import type { ScriptedModel } from "../harness/model.ts";
import type { Pi } from "../harness/pi.ts";
import type { Lane } from "./children.ts";
import type { Findings } from "./findings.ts";
import { STATUS_OF } from "./rounds.ts";
import { answerOf, REPLY_USAGE } from "./stage.ts";

/** Checks each lane's result against what its model did, and Pi's total against the model's bill. */
export class Outcomes {
  readonly #findings: Findings;
  /** What the model billed and no child can have reported. */
  readonly #unreported = { tokens: 0, cost: 0 };

  constructor(findings: Findings) {
    this.#findings = findings;
  }

  checkLane(lane: Lane, result: LaneResult | undefined, wasInterrupted: boolean) {
    const findings = this.#findings;
    const name = `${lane.id} (${lane.runtime}, ${lane.kind}, ${lane.fate})`;
    if (!result) return findings.check(wasInterrupted && lane.requests === 0, `${name} has no result`);
    const { status, errorMessage, finalText, contextMode, usage } = result;
    const wasCancelled = wasInterrupted && status === "cancelled";
    for (const each of ["lanes", lane.runtime, lane.kind, wasCancelled ? status : lane.fate]) findings.count(each);
    if (lane.writes) findings.count("writers");
    findings.check(wasCancelled || status === STATUS_OF[lane.fate], `${name} is ${status}: ${errorMessage}`);
    findings.check(wasCancelled || lane.requests > 1, `${name} never met its fate: ${errorMessage}`);
    findings.check(status !== "succeeded" || finalText === answerOf(lane.id), `${name} answered: ${finalText}`);
    findings.check(status !== "succeeded" || result.continuationHandle, `${name} cannot be continued`);
    findings.check(status !== "timed_out" || result.resumeHandle, `${name} cannot be resumed`);
    findings.check(lane.handle || contextMode === lane.kind, `${name} ran as ${contextMode}`);

    // A killed child has reported every whole reply, and nothing of the one under way.
    // A cancelled one may have read none of its last reply, or only the start, which gives the input.
    const sent = { input: lane.replies + Number(lane.diedMidReply ?? 0), output: lane.replies };
    const least = wasCancelled ? lane.repliesRead : lane.replies;
    const most = wasCancelled ? sent.input : lane.replies;
    const [input, output] = [usage.input / REPLY_USAGE.input, usage.output / REPLY_USAGE.output];
    findings.check(
      least <= output && output <= Math.min(input, sent.output) && input <= most,
      `${name} reported the input of ${input} replies and the output of ${output}, after ${lane.replies} whole ones`,
    );
    const lost = {
      ...REPLY_USAGE,
      input: (sent.input - input) * REPLY_USAGE.input,
      output: (sent.output - output) * REPLY_USAGE.output,
    };
    this.#unreported.tokens += lost.input + lost.output;
    this.#unreported.cost += costOf(lane.model, lost);
  }

  async checkTotal(pi: Pi, { billed }: ScriptedModel) {
    const { tokens, cost } = await pi.stats();
    const unreported = this.#unreported;
    const gap = { tokens: billed.total - unreported.tokens - tokens.total, cost: billed.cost - unreported.cost - cost };
    this.#findings.check(
      gap.tokens === 0 && Math.abs(gap.cost) < 1e-9,
      `Pi's total is ${gap.tokens} tokens and $${gap.cost.toFixed(6)} under the model's count`,
    );
    // One gap is one fault, not one for every later round.
    unreported.tokens += gap.tokens;
    unreported.cost += gap.cost;
  }
}
