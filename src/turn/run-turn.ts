import type { TurnReport } from "../contract/result.ts";
import type { Spending } from "../contract/usage.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import type { Child, ChildEvent } from "./child.ts";
import { ABORT_GRACE_MS, DEADLINE_WARNING, STARTUP_LIMIT_MS, warningTime, within } from "./deadline.ts";
import { Fold } from "./fold.ts";
import { unreadSentence } from "./wording.ts";

export interface TurnPlan {
  /** Absent when a person has started the turn in a pane. */
  task?: string | undefined;
  model: string;
  timeoutSeconds?: number | undefined;
  /** A person sits at this child, so it may wait for them, and an abort that we did not ask for is no failure. */
  attended?: boolean;
  /** Usage from before the turn that no report has carried. */
  spent?: Spending;
}

export interface Turn {
  progress(): TurnReport;
  /** False when the turn is too far gone to read the message. */
  steer(text: string): boolean;
  /** Never rejects. */
  done: Promise<TurnReport>;
}

type Ending = { kind: "settled" } | { kind: "failed" | "timed_out" | "cancelled"; cause: string };

/** Runs one turn of any child: the deadline, the facts and the outcome. The caller stops the child afterwards. */
export function runTurn(child: Child, plan: TurnPlan, signal: AbortSignal, onEvent: (event: ChildEvent) => void): Turn {
  const fold = new Fold(plan.model, plan.spent);
  // The first ending recorded wins.
  const ended = Promise.withResolvers<Ending>();
  const quiet = Promise.withResolvers<void>();
  /** Pi may compact a long conversation before it takes the task. */
  const stirred = Promise.withResolvers<void>();
  let unread: string[] = [];
  let open = true;
  let warned = false;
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
    if (text !== DEADLINE_WARNING) unread.push(text);
    steering = (steering ?? begun).then(() => child.steer(text));
    return true;
  }

  /** Pi accepts a message just after it has settled, and never reads it. Such a message extends the turn. */
  async function settle(): Promise<void> {
    while (open && steering) {
      const sent = steering;
      await sent;
      const late = (await child.takeUnread()).filter((text) => text !== DEADLINE_WARNING);
      if (steering === sent) steering = undefined;
      if (open && late.length > 0) return prompt(late.join("\n\n"));
    }
    end({ kind: "settled" });
  }

  function receive(event: ChildEvent): void {
    fold.add(event);
    if (event.type === "doing") stirred.resolve();
    if (event.type === "told") unread = unread.filter((text) => !event.text.includes(text));
    if (event.type === "failed") end({ kind: "failed", cause: event.cause });
    if (event.type === "settled" && event.aborted)
      end(
        plan.attended
          ? { kind: "cancelled", cause: "The turn was stopped in the pane, or the pane was closed." }
          : { kind: "failed", cause: "The child's run was aborted, and not by the master." },
      );
    if (event.type === "settled") void settle();
    if (!open && (event.type === "settled" || event.type === "failed")) quiet.resolve();
    onEvent(event);
  }

  async function keepTime(): Promise<void> {
    const deadlineMs = (plan.timeoutSeconds ?? Number.POSITIVE_INFINITY) * 1000;
    const startedAt = Date.now();
    const startupMs = Math.min(STARTUP_LIMIT_MS, deadlineMs);
    if (!plan.attended && !(await within(startupMs, Promise.race([begun, stirred.promise, ended.promise]))))
      return end({ kind: "failed", cause: `The child did not finish starting within ${startupMs / 1000} s.` });
    if (plan.timeoutSeconds === undefined) return;
    if (await within(startedAt + warningTime(deadlineMs) - Date.now(), ended.promise)) return;
    warned = !fold.answered && steer(DEADLINE_WARNING);
    if (await within(startedAt + deadlineMs - Date.now(), ended.promise)) return;
    end({ kind: "timed_out", cause: `No final answer within ${plan.timeoutSeconds} s.` });
  }

  async function finish(): Promise<TurnReport> {
    const ending = await ended.promise;
    fold.noteRunningCommand();
    if (ending.kind !== "settled") {
      // The abort returns when the child is idle, which is at once if it never began.
      await within(ABORT_GRACE_MS, Promise.race([child.abort(), quiet.promise]));
    }
    signal.removeEventListener("abort", cancel);
    unsubscribe();
    if (fold.answered) return { ...fold.report("succeeded"), ...(warned && { hurried: true }) };
    const { kind, cause } = ending.kind === "settled" ? { kind: "failed" as const, cause: fold.shortfall } : ending;
    return { ...fold.report(kind), errorMessage: oneLine(cause + unreadSentence(unread.length), 600) };
  }

  const cancel = (): void => end({ kind: "cancelled", cause: cancelReason(signal) });
  const unsubscribe = child.subscribe(receive);
  signal.addEventListener("abort", cancel);
  if (signal.aborted) cancel();
  const begun = open && plan.task !== undefined ? prompt(plan.task) : Promise.resolve();
  void keepTime();
  return { progress: () => fold.progress(), steer, done: finish() };
}

export const cancelReason = ({ reason }: AbortSignal): string =>
  typeof reason === "string" ? reason : "The call was cancelled.";
