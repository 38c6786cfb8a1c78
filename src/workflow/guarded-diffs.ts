import type { Diffs } from "../changes/review.ts";
import type { Identity } from "../contract/identity.ts";
import { newId } from "../contract/ids.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { Lender } from "../lending/lender.ts";
import { masterModel } from "../plan/choose-model.ts";
import { messageOf, oneLine } from "../text/plain.ts";

const linesIn = (text: string): number => text.trimEnd().split("\n").length;

/** Gives the diff as the guards let it be seen, and throws with their reason if they do not. */
async function guardedDiff(lender: Lender, file: Diffs["files"][number], signal: AbortSignal): Promise<string> {
  const call = { id: `changes_${newId()}`, name: "read", input: { path: file.path } };
  const oldName = file.from ? [{ ...call, id: `${call.id}_from`, input: { path: file.from } }] : [];
  for (const each of [...oldName, call]) {
    const verdict = await lender.checkCall(each, signal);
    if ("refusal" in verdict) throw new Error(verdict.refusal);
  }
  const content = [{ type: "text" as const, text: file.diff }];
  const result = await lender.checkResult({ ...call, content, details: undefined, isError: false }, signal);
  const text = (result?.content ?? content).map((part) => (part.type === "text" ? part.text : "")).join("\n");
  if (result?.isError) throw new Error(text);
  return text;
}

/** A diff reaches a model in a prompt, where no guard would see it. So each passes them here, as a read of its file. */
export async function throughGuards(
  { master, questions }: Delegation,
  files: Diffs["files"],
  signal: AbortSignal,
  onAsk: (question: string) => void,
): Promise<Diffs> {
  const model = masterModel(master) ?? "";
  const identity: Identity = { profile: "reviewer", model, thinking: "off", tools: ["read"], env: {} };
  const stop = new AbortController();
  const until = AbortSignal.any([signal, stop.signal]);
  const lender = new Lender(master, questions, {
    id: "changes",
    launch: { runtime: "in-process", identity, settings: { env: {}, additionalArgs: [] } },
    sessionId: newId(),
    lifelineFolder: undefined,
    workplace: undefined,
    ready: undefined,
    emit: (event) => void (event.type === "asking" && event.question && onAsk(`a guard asks: ${event.question}`)),
    stop: (reason) => stop.abort(reason),
  });
  const passed: Diffs = { files: [], leftOut: [] };
  for (const file of files) {
    try {
      const diff = await guardedDiff(lender, file, until);
      passed.files.push({ ...file, diff });
      // Some extensions shorten long results.
      if (linesIn(diff) < linesIn(file.diff)) passed.leftOut.push({ path: file.path, why: "a guard cut part of it" });
    } catch (error) {
      until.throwIfAborted();
      passed.leftOut.push({ path: file.path, why: `a guard withheld it: ${oneLine(messageOf(error))}` });
    }
  }
  return passed;
}
