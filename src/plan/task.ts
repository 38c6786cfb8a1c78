import { isDeepStrictEqual } from "node:util";
import { roleOf } from "../child/role.ts";
import { acceptedForms } from "../child/search/flags.ts";
import type { Call, LaneRequest } from "../contract/call.ts";
import type { Identity } from "../contract/identity.ts";
import type { LaneResult } from "../contract/result.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";

// Every task begins with our own words, so that a goal starting with "/", "!" or "@" is never read as a command.
const RECHECK = "files, the diff and test results may have changed since, so check again whatever you rely on.";
const LATER = {
  continueFrom: `Here is a related follow-up. Use what you have learned, but ${RECHECK}`,
  resume:
    "Your last turn ran out of time, and this is a short extension. Do not start again: finish from the progress you have made.",
};
const FORKED =
  "You are now that child agent, not the master. The conversation above is background: do not carry on with it.";
const SEARCH_TOOLS = ["grep", "find", "ls"];

function taskFrom(
  opening: (string | false | undefined)[],
  { objective, sharedContext }: Call,
  { goal }: LaneRequest,
): string {
  const assignment = [
    objective && `The master's objective:\n${objective}`,
    sharedContext && `Context:\n${sharedContext}`,
    `Your goal:\n${goal}`,
  ];
  return [...opening, ...assignment].filter(Boolean).join("\n\n");
}

/** A fork keeps the master's prompt and tool list, so its role and its real tools have to be told in its task. */
function forkedRole(identity: Identity, declared: (tool: string) => boolean, call: Call): string[] {
  const { tools, search, pin } = identity;
  if (pin?.isLoose) return [];
  const callable = tools.filter(declared);
  if (search) callable.push(search.tool);
  const allowed =
    callable.length > 0 ? `Of the tools listed, you may use only: ${callable.join(", ")}.` : "Use no tools.";
  const searching = search
    ? ` Here ${search.tool} only searches, and has no shell. ${acceptedForms(search.programs)}`
    : "";
  return [roleOf(identity, call.runtime === "pane"), allowed + searching];
}

export function isolatedTask(call: Call, lane: LaneRequest, lookupFile: string | undefined): string {
  const lookup =
    lookupFile && `The master's conversation is in ${lookupFile} . Search it only for a fact that you lack.`;
  return taskFrom(["Here is your assignment.", lookup], call, lane);
}

export function forkTask(identity: Identity, { declaredTools }: ForkPoint, call: Call, lane: LaneRequest): string {
  return taskFrom([FORKED, ...forkedRole(identity, (tool) => declaredTools.includes(tool), call)], call, lane);
}

export const laterTask = (field: keyof typeof LATER, call: Call, lane: LaneRequest): string =>
  taskFrom([LATER[field]], call, lane);

function howItEnded(last: LaneResult | undefined): string {
  if (!last) return "How your last turn ended is not known.";
  if (last.status === "succeeded") return "Your last turn ended with your answer.";
  const command = last.runningCommand ? ` This command was cut short: ${last.runningCommand}` : "";
  return `Your last turn did not finish (${last.status}). ${last.errorMessage ?? ""}${command}`;
}

/** What has changed since `earlier`. Without that, the child has been told nothing yet. */
function newRole(identity: Identity, earlier: Identity | undefined, call: Call): string[] {
  // What its master declared is not at hand, and these are all that a fork can have without a declaration.
  const isDeclared = (tool: string): boolean => !SEARCH_TOOLS.includes(tool);
  const isSame = earlier && roleOf(identity, call.runtime === "pane") === roleOf(earlier, false);
  if (identity.pin && !identity.pin.isLoose) return isSame ? [] : forkedRole(identity, isDeclared, call);
  if (!earlier || (isSame && isDeepStrictEqual(identity.tools, earlier.tools))) return [];
  return [`Your role is now ${identity.profile}, with: ${identity.tools.join(", ") || "no tools"}.`];
}

export interface Past {
  earlier: Identity;
  last: LaneResult | undefined;
  hasBegun: boolean;
  /** Goals that were set, and are not in the conversation. */
  unheard: string[];
}

export function startFromTask(identity: Identity, past: Past, call: Call, lane: LaneRequest): string {
  const { earlier, last, hasBegun, unheard } = past;
  const opening = hasBegun
    ? [`You are going on from the conversation above. ${howItEnded(last)}`, `Build on what is done, but ${RECHECK}`]
    : [identity.pin ? FORKED : "Here is your assignment."];
  const missed = unheard.map((goal) => `It was first put like this, but never begun:\n${goal}`);
  return taskFrom([...opening, ...missed, ...newRole(identity, hasBegun ? earlier : undefined, call)], call, lane);
}
