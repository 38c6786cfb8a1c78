import { roleOf } from "../child/brief.ts";
import { acceptedForms } from "../child/search/flags.ts";
import type { Call, LaneRequest } from "../contract/call.ts";
import type { Identity } from "../contract/identity.ts";

// Every task begins with our own words, so that a goal starting with "/", "!" or "@" is never read as a command.
const OPENINGS = {
  isolated: "Here is your assignment.",
  continued:
    "Here is a related follow-up. Use what you have learned, but files, the diff and test results may have changed since, so check again whatever you rely on.",
  resumed:
    "Your last turn ran out of time, and this is a short extension. Do not start again: finish from the progress you have made.",
};

export function taskOf(kind: keyof typeof OPENINGS, call: Call, lane: LaneRequest): string {
  return [OPENINGS[kind], ...assignment(call, lane)].join("\n\n");
}

/** A fork keeps the master's prompt and tool list, so its role and its real tools have to be told here. */
export function forkTask(identity: Identity, call: Call, lane: LaneRequest): string {
  const { tools, search } = identity;
  const opening =
    "You are now that child agent, not the master. The conversation above is background: do not carry on with it.";
  const allowed = tools.length > 0 ? `Of the tools listed, you may use only: ${tools.join(", ")}.` : "Use no tools.";
  const searching = search
    ? ` You may also search with bash, which has no shell here. ${acceptedForms(search.programs)}`
    : "";
  return [opening, roleOf(identity), allowed + searching, ...assignment(call, lane)].join("\n\n");
}

function assignment({ objective, sharedContext }: Call, { goal }: LaneRequest): string[] {
  return [
    objective && `The master's objective:\n${objective}`,
    sharedContext && `Context:\n${sharedContext}`,
    `Your goal:\n${goal}`,
  ].filter((part): part is string => Boolean(part));
}
