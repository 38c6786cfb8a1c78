import { splitModel } from "../../src/contract/identity.ts";
import type { LaneResult } from "../../src/contract/result.ts";
import { costOf } from "../harness/catalogue.ts";
import type { ScriptedModel } from "../harness/model.ts";
import type { Pi } from "../harness/pi.ts";
import type { Tally } from "./fates.ts";
import type { Findings } from "./findings.ts";
import { REPLY_USAGE } from "./stage.ts";

/** Checks each lane's usage against what its model sent, and Pi's total against the model's bill. */
export class Bill {
  readonly #findings: Findings;
  /** What the model billed and no child can have reported. */
  readonly #unreported = { tokens: 0, cost: 0 };

  constructor(findings: Findings) {
    this.#findings = findings;
  }

  checkLane(lane: Tally, { usage }: LaneResult, wasCancelled: boolean) {
    // A killed child has reported every whole reply, and nothing of the one under way.
    // A cancelled one may have read none of its last reply, or only the start, which gives the input.
    const sent = { input: lane.replies + Number(lane.diedMidReply ?? 0), output: lane.replies };
    const least = wasCancelled ? lane.repliesRead : lane.replies;
    const most = wasCancelled ? sent.input : lane.replies;
    const [input, output] = [usage.input / REPLY_USAGE.input, usage.output / REPLY_USAGE.output];
    this.#findings.check(
      least <= output && output <= Math.min(input, sent.output) && input <= most,
      `${lane.id} (${lane.fate}) reported the input of ${input} replies and the output of ${output}, after ${lane.replies} whole ones`,
    );
    const lost = {
      ...REPLY_USAGE,
      input: (sent.input - input) * REPLY_USAGE.input,
      output: (sent.output - output) * REPLY_USAGE.output,
    };
    this.#unreported.tokens += lost.input + lost.output;
    this.#unreported.cost += costOf(splitModel(lane.model).id, lost);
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
