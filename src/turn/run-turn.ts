import { endedReport } from "../contract/lane-result.ts";
import type { TurnReport } from "../contract/result.ts";
import type { Spending } from "../contract/usage.ts";
import { attempt, within } from "../processes/timing.ts";
import { messageOf } from "../text/plain.ts";
import type { Child, ChildEvent } from "./child.ts";
import type { Cap } from "./cost-cap.ts";
import { ABORT_GRACE_MS, COST_WARNING, DEADLINE_WARNING, Deadline, isWarning, STARTUP_LIMIT_MS } from "./deadline.ts";
import { Fold } from "./fold.ts";
import { unreadSentence } from "./wording.ts";

export interface TurnPlan {
  /** Absent when a person has started the turn in a pane. */
  task?: string | undefined;
  model: string;
  tools: readonly string[];
  timeoutSeconds?: number | undefined;
  wantsJson?: boolean | undefined;
  capAt?(cost: number): Cap | undefined;
  /** A person sits at this child, so it may wait for them, and an abort that we did not ask for is no failure. */
  attended?: boolean;
  /** Usage from before the turn that no report has carried. */
  spent?: Spending;
}

export interface Turn {
  progress(): TurnReport;
  /** For what is known of the child outside it, such as a question that waits for the person. */
  receive(event: ChildEvent): void;
  /** False when the turn is too far gone to read the message. */
  steer(text: string): boolean;
  /** Never rejects. */
  done: Promise<TurnReport>;
}

type Ending = { kind: "settled" } | { kind: "failed" | "timed_out" | "cancelled"; cause: string };

const WARNING_SHARE = 0.8;
const ASK_AGAIN =
  "Your last message held no answer. If you need a tool, call it properly. Otherwise give your final answer now, as";

/** Runs one turn of any child: the deadline, the cost limit, the facts and the outcome. The caller stops the child. */
export function runTurn(child: Child, plan: TurnPlan, signal: AbortSignal, onEvent: (event: ChildEvent) => void): Turn {
  const fold = new Fold(plan.model, plan.tools, plan.spent, plan.wantsJson);
  const deadline = plan.timeoutSeconds === undefined ? undefined : new Deadline(plan.timeoutSeconds, child.backstop);
  const timedOut: Ending = { kind: "timed_out", cause: `No final answer within ${plan.timeoutSeconds} s.` };
  // The first ending recorded wins.
  const ended = Promise.withResolvers<Ending>();
  const quiet = Promise.withResolvers<void>();
  /** Pi may compact a long conversation before it takes the task. */
  const stirred = Promise.withResolvers<void>();
  let unread: string[] = [];
  let open = true;
  let warned = false;
  let mayAskAgain = plan.task !== undefined;
  let steering: Promise<unknown> | undefined;

  function end(ending: Ending): void {
    open = false;
    ended.resolve(ending);
  }

  function prompt(text: string): Promise<void> {
    return child.prompt(text).catch((error: unknown) => end({ kind: "failed", cause: messageOf(error) }));
  }

  function steer(text: string): boolean {
    if (!open) return false;
    if (!isWarning(text)) unread.push(text);
    steering = (steering ?? begun).then(() => child.steer(text));
    return true;
  }

  function warn(text: string): void {
    warned ||= !fold.answered && steer(text);
  }

  async function settle(): Promise<void> {
    // Pi accepts a message just after it has settled, and never reads it. Such a message extends the turn.
    while (open && steering) {
      const sent = steering;
      await sent;
      const late = (await child.takeUnread()).filter((text) => !isWarning(text));
      if (steering === sent) steering = undefined;
      if (open && late.length > 0) return prompt(late.join("\n\n"));
    }
    if (!open || fold.answered || !fold.shortfall.mayAskAgain || !mayAskAgain) return end({ kind: "settled" });
    mayAskAgain = false;
    await prompt(`${ASK_AGAIN} ${plan.wantsJson ? "one complete JSON value" : "plain text"}.`);
  }

  function checkCost(): void {
    const cap = plan.capAt?.(fold.cost);
    if (cap && cap.share >= 1) end({ kind: "failed", cause: `It was stopped at ${cap.name}.` });
    else if (cap && cap.share >= WARNING_SHARE) warn(COST_WARNING);
  }

  function receive(event: ChildEvent): void {
    // It comes from a pipe or a listener, where a throw would end Pi.
    attempt(() => fold.add(event));
    switch (event.type) {
      case "doing":
        stirred.resolve();
        break;
      case "told":
        if (unread.some((text) => event.text.includes(text))) fold.expectAnswer();
        unread = unread.filter((text) => !event.text.includes(text));
        break;
      case "asking":
        // Once a question has gone unanswered, a child that keeps asking would otherwise never end.
        deadline?.setPaused(event.question !== undefined && fold.progress().declinedDialogs.length === 0);
        break;
      case "reply":
      case "tool_end":
        checkCost();
        break;
      case "failed":
        end({ kind: "failed", cause: event.cause });
        break;
      case "settled":
        if (event.aborted) end(abortedBySomeoneElse(plan));
        else void settle();
    }
    if (!open && (event.type === "settled" || event.type === "failed")) quiet.resolve();
    attempt(() => onEvent(event));
  }

  async function keepTime(): Promise<void> {
    const startupMs = Math.min(STARTUP_LIMIT_MS, (plan.timeoutSeconds ?? Number.POSITIVE_INFINITY) * 1000);
    const hasStarted =
      plan.attended || (await within(startupMs, Promise.race([begun, stirred.promise, ended.promise])));
    if (!hasStarted) end({ kind: "failed", cause: `The child did not finish starting within ${startupMs / 1000} s.` });
    else if (await deadline?.passes(ended.promise, () => warn(DEADLINE_WARNING))) end(timedOut);
  }

  async function finish(): Promise<TurnReport> {
    const first = await ended.promise;
    const ending = first.kind === "failed" && child.backstop?.hasFired() ? timedOut : first;
    fold.tools.noteUnfinished();
    if (ending.kind !== "settled") {
      // The abort returns when the child is idle, which is at once if it never began.
      await within(ABORT_GRACE_MS, Promise.race([child.abort(), quiet.promise]));
    }
    signal.removeEventListener("abort", cancel);
    unsubscribe();
    if (fold.answered) return { ...fold.report("succeeded"), ...(warned && { hurried: true }) };
    const { kind, cause } = ending.kind === "settled" ? { kind: "failed" as const, ...fold.shortfall } : ending;
    return endedReport(fold.report(kind), kind, cause + unreadSentence(unread.length));
  }

  const cancel = (): void => end(endingOf(signal));
  const unsubscribe = child.subscribe(receive);
  signal.addEventListener("abort", cancel);
  if (signal.aborted) cancel();
  const begun = open && plan.task !== undefined ? prompt(plan.task) : Promise.resolve();
  void keepTime();
  return { progress: () => fold.progress(), receive, steer, done: finish() };
}

function abortedBySomeoneElse({ attended }: TurnPlan): Ending {
  if (attended) return { kind: "cancelled", cause: "The turn was stopped in the pane, or the pane was closed." };
  return { kind: "failed", cause: "The child's run was aborted, and not by the master." };
}

/** A turn that is stopped with a sentence was cancelled. One that is stopped with a `TurnFailure` has failed. */
export class TurnFailure extends Error {}

export function endingOf({ reason }: AbortSignal): { kind: "failed" | "cancelled"; cause: string } {
  if (reason instanceof TurnFailure) return { kind: "failed", cause: reason.message };
  return { kind: "cancelled", cause: typeof reason === "string" ? reason : "The call was cancelled." };
}
