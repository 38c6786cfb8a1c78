import { providers } from "../../harness/catalogue.ts";
import type { ModelRequest } from "../../harness/model.ts";
import type { Findings } from "../findings.ts";
import { answerOf, goalOf, readNote } from "../stage.ts";
import type { Turn } from "./plans.ts";

export const promptOf = (round: number) => `MASTER: round ${round}.`;

/** Each turn leaves words of its own in its conversation, and tries whether it can write. */
export const firstReply = ({ id }: Turn) => ({
  text: `Step of ${id}.`,
  calls: [...readNote.calls, { name: "write", args: { path: `${id}.written`, content: id } }],
});

/** Oldest first, and without the turn itself. */
const ancestorsOf = ({ from }: Turn): Turn[] => (from ? [...ancestorsOf(from), from] : []);

/** The conversation in a form that is the same on every API. */
const linesOf = ({ messages }: ModelRequest) =>
  messages.flatMap(({ role, text, toolCalls = [] }) =>
    role === "system"
      ? []
      : [
          ...(text ? [`${role}: ${text}`] : []),
          ...toolCalls.map(({ name, args }) => `${name}: ${JSON.stringify(args)}`),
        ],
  );

const promptLines = ({ tools, system }: ModelRequest) => [tools.join(", "), ...system.split("\n"), "its end"];

/** Checks the first request of a turn against all that the model has heard from the turns before it. */
export function checkFirstRequest(turn: Turn, request: ModelRequest, findings: Findings) {
  const check = (isSo: unknown, fault: string) => findings.check(isSo, `${describe(turn)} ${fault}`);
  const provider = Object.entries(providers).find(([, api]) => api === request.api)?.[0];
  check(`${provider}/${request.model}` === turn.model, `asked ${provider}/${request.model}`);

  const lines = linesOf(request);
  const text = lines.join("\n");
  const ancestors = ancestorsOf(turn);
  for (const { id, result } of ancestors) {
    check(text.includes(`\n${goalOf(id)}`), `lacks the goal of ${id}`);
    check(result?.status !== "succeeded" || lines.includes(`assistant: ${answerOf(id)}`), `lacks the answer of ${id}`);
  }
  const [root = turn] = ancestors;
  const masters = lines.findLast((line) => line.startsWith("user: MASTER"));
  check(masters === (root.kind === "fork" ? `user: ${promptOf(root.round)}` : undefined), `inherited ${masters}`);
  for (const [, id] of text.matchAll(/^assistant: Step of (\S+)\.$/gm))
    check(
      ancestors.some((each) => each.id === id),
      `has the words of ${id}`,
    );

  const earlier = ancestors.findLast(({ lastRequest }) => lastRequest)?.lastRequest;
  const lost = earlier && linesOf(earlier).find((line, at) => line !== lines[at]);
  check(!lost, `does not carry: ${lost?.slice(0, 200)}`);
  const answered = new Set(request.messages.map(({ toolCallId }) => toolCallId));
  const calls = request.messages.flatMap(({ toolCalls = [] }) => toolCalls);
  check(
    calls.every(({ id }) => answered.has(id)),
    "has a tool call with no result",
  );

  const { from } = turn;
  if (turn.kind !== "startFrom" || !from?.lastRequest) return;
  const told = from.result?.status === "succeeded" ? "ended with your answer" : `(${from.result?.status})`;
  check(request.lastUser.includes(told), `is not told how ${from.id} ended`);
  // A pane's prompt says that a person may be there.
  if (from.model !== turn.model || from.profile !== turn.profile || [from.runtime, turn.runtime].includes("pane"))
    return;
  findings.count("requests that had to extend the earlier one");
  const before = promptLines(from.lastRequest);
  const changed = promptLines(request).find((line, at) => line !== before[at]);
  check(changed === undefined, `loses the cache, because its prompt now has: ${changed}`);
}

export function describe({ id, kind, from, runtime, profile, model, fate }: Turn): string {
  const origin = from
    ? `${kind} ${from.id}: ${[from.kind, from.runtime, from.profile, from.model, from.ended].join(", ")}`
    : kind;
  return `${id} (${[runtime, profile, model, fate].join(", ")}; ${origin})`;
}
