import type { Identity, Search } from "../contract/identity.ts";
import { isGrant, isShell, type Runtime, type Thinking } from "../contract/profiles.ts";
import { handles } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";
import { masterModel } from "./choose-model.ts";
import { billedTokens } from "./fork-price.ts";
import type { Planning } from "./lane-plan.ts";

export interface ForkWish {
  /** The lane as it would run isolated. */
  identity: Identity;
  runtime: Runtime | undefined;
  additionalArgs: readonly string[];
  isForced: boolean;
  /** Whether the call itself named the thinking level. */
  namesThinking: boolean;
}

type Decision = { obstacle: string } | { identity: Identity; point: ForkPoint; cacheLoss?: string | undefined };

const PROGRAMS = new Map<string, Search["programs"]>([
  ["grep", ["rg", "grep"]],
  ["find", ["find"]],
  ["ls", ["ls"]],
]);

/** Such a hook may hide text, and does so after we have seen the master's request. */
export const rewritesRequests = ({ extensions }: Master): boolean =>
  extensions.some((extension) => handles(extension, "before_provider_request"));

/** A pane's own copy of the hook may lack the state with which the master's hides text. */
export const paneCouldLeak = (runtime: Runtime | undefined, master: Master): boolean =>
  runtime === "pane" && rewritesRequests(master);

/** The master declares bash but usually not grep, find or ls, and one more declaration would discard its cache. */
function searchThroughBash({ tools, search }: Identity, declared: string[]): Search | undefined {
  if (tools.some(isShell) || !declared.includes("bash")) return undefined;
  const programs = tools.flatMap((tool) => PROGRAMS.get(tool) ?? []);
  if (search || (tools.includes("read") && programs.length > 0)) programs.push("git");
  return programs.length > 0 ? { tool: "bash", programs } : undefined;
}

function costObstacle(
  { identity, additionalArgs }: ForkWish,
  planning: Planning,
  { tokens }: ForkPoint,
): string | undefined {
  const { forkMinTokens, forkMaxContextRatio, forkMaxBilledTokens } = planning.config.context;
  const window = planning.master.findModel(identity.model)?.contextWindow ?? Number.POSITIVE_INFINITY;
  if (tokens < forkMinTokens)
    return `the conversation has about ${tokens} tokens, under the minimum of ${forkMinTokens}`;
  if (tokens > window * forkMaxContextRatio)
    return `the conversation has about ${tokens} tokens, over ${Math.round(forkMaxContextRatio * 100)}% of the context window`;
  const billed = billedTokens(tokens, identity.model, planning);
  if (billed > forkMaxBilledTokens)
    return `each step would be billed as ${billed} more tokens, over the limit of ${forkMaxBilledTokens}`;
  if (additionalArgs.some((arg) => ["--skill", "--no-skills", "--no-context-files"].includes(arg)))
    return "the configured additionalArgs change the child's prompt";
}

function chooseThinking(
  { identity, namesThinking }: ForkWish,
  point: ForkPoint,
  master: Master,
): { thinking: Thinking; loss?: string } {
  const { thinking } = identity;
  const { reply } = point.request;
  const masterLevel = (reply?.thinkingLevel ?? master.session.thinkingLevel) as Thinking;
  // Such a reply shows that the level travels as a marker after the cached prefix. There is no marker for "off".
  if (reply?.providerThinkingLevel !== undefined && thinking !== "off" && masterLevel !== "off") return { thinking };
  if (!namesThinking || thinking === masterLevel) return { thinking: masterLevel };
  return {
    thinking,
    loss: `thinking "${thinking}" differs from the master's "${masterLevel}", which discards the provider's cache`,
  };
}

/** Whether this lane can repeat the master's request, and as whom. */
export function decideFork(wish: ForkWish, planning: Planning): Decision {
  const { master, forkPoint: point } = planning;
  const { identity, isForced } = wish;
  if (identity.worktree)
    return { obstacle: "it has a private copy of the tree, and the master's prompt names the other" };
  if (!master.session.sessionFile) return { obstacle: "the master's session is not saved" };
  if (!point) return { obstacle: "the master has no request under way to repeat" };
  if (identity.model !== masterModel({ request: point.request, session: master.session }))
    return { obstacle: `${identity.model} is not the master's model` };
  if (paneCouldLeak(wish.runtime, master))
    return { obstacle: "an extension rewrites the master's requests, and a pane's copy of it might hide less" };
  const tooCostly = isForced ? undefined : costObstacle(wish, planning, point);
  if (tooCostly) return { obstacle: tooCostly };

  const declared = point.declaredTools;
  const search = searchThroughBash(identity, declared);
  const canSearch = search !== undefined || identity.tools.some(isShell);
  const missing = identity.tools.filter((tool) => !declared.includes(tool) && !(canSearch && PROGRAMS.has(tool)));
  const undeclared = `the master's request does not declare ${missing.join(", ")}`;
  const pin = point.pin(master.session.sessionId);
  // The master may reach a granted tool only from scripts. The child then needs a list of tools of its own.
  if (missing.length > 0 && isForced && missing.every(isGrant))
    return { point, identity: { ...identity, pin: { ...pin, isLoose: true } }, cacheLoss: undeclared };
  if (missing.length > 0) return { obstacle: undeclared };
  if (identity.search && !search && !isForced)
    return { obstacle: "the master declares no bash through which a reviewer could read the diff" };

  const { thinking, loss } = chooseThinking(wish, point, master);
  if (loss && !isForced) return { obstacle: loss };
  const { search: _, ...rest } = identity;
  return {
    point,
    identity: { ...rest, thinking, pin, routeId: pin.masterSessionId, ...(search && { search }) },
    cacheLoss: loss,
  };
}
