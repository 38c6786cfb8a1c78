import { existsSync } from "node:fs";
import { join } from "node:path";
import type { LaneResult } from "../../../src/contract/result.ts";
import { formatCost } from "../../../src/text/figures.ts";
import type { Bill } from "../bill.ts";
import { STATUS_OF } from "../fates.ts";
import type { Findings } from "../findings.ts";
import type { Row } from "../listing.ts";
import { answerOf } from "../stage.ts";
import { describe } from "./conversations.ts";
import { isInterrupted, type Round, type Turn } from "./plans.ts";

/** Checks how a turn ended, what it was able to do and what it cost. */
export function checkTurn(
  turn: Turn,
  result: LaneResult,
  round: Round,
  project: string,
  bill: Bill,
  findings: Findings,
) {
  const { id, fate, from, profile } = turn;
  const { status, errorMessage = "", finalText } = result;
  const check = (isSo: unknown, fault: string) => findings.check(isSo, `${describe(turn)} ${fault}`);
  const wasCut = isInterrupted(round) && (status === "cancelled" || errorMessage.startsWith("Interrupted"));
  check(wasCut || (status === STATUS_OF[fate] && turn.requests > 1), `is ${status}: ${errorMessage}`);
  check(status !== "succeeded" || finalText === answerOf(id), `answered: ${finalText}`);
  const hasWritten = existsSync(join(project, `${id}.written`));
  check(turn.requests < 2 || hasWritten === (profile === "worker"), hasWritten ? "could write" : "could not write");
  if (existsSync(join(project, `${id}.running`))) turn.repliesRead = turn.replies;
  bill.checkLane(turn, result, wasCut);

  const uncut = round.ending === "deadline" ? "timed out" : fate;
  turn.ended = wasCut ? `${round.ending}${turn.requests === 0 ? " before it began" : ""}` : uncut;
  findings.count("turns");
  if (!from || turn.kind !== "startFrom") return;
  findings.count(`startFrom after: ${from.ended}`);
  findings.count(`startFrom ${from.runtime} to ${turn.runtime}`);
  if (from.model !== turn.model) findings.count("startFrom with another model");
  if (from.profile !== profile) findings.count("startFrom with another profile");
}

const costOfChild = ({ result, kind, from }: Turn): number =>
  (kind === "continueFrom" && from ? costOfChild(from) : 0) + Number(result?.usage.cost.total);

/** Every child is checked each time, because any later start could lose one or repeat its result. */
export function checkRecords(children: Turn[], rows: Row[], results: LaneResult[], findings: Findings) {
  findings.check(rows.length === children.length, `${rows.length} rows for ${children.length} children`);
  for (const child of children) {
    const { id, runtime, result } = child;
    const row = rows.find(({ handle }) => handle === result?.handle);
    const states = runtime === "pane" ? ["idle", "closed"] : [String(result?.status).replace("_", " ")];
    const isRight =
      row?.id === id &&
      states.some((state) => row.state.startsWith(state)) &&
      row.facts.includes(`${formatCost(costOfChild(child))};`);
    findings.check(isRight, `${describe(child)} is ${result?.status}, and listed as ${JSON.stringify(row)}`);
    const times = results.filter((each) => each.id === id).length;
    findings.check(times === 1, `the result of ${describe(child)} is in the session ${times} times`);
  }
}
