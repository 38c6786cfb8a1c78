import type { Identity, Search } from "../contract/identity.ts";
import { isShell, type Runtime, type Thinking } from "../contract/profiles.ts";
import { isBuiltinTool } from "../host/agent-session.ts";
import { handles, isInline, otherExtensions } from "../host/extensions.ts";
import type { ForkPoint } from "../storage/sessions/fork-point.ts";
import { knownModel, masterModel } from "./choose-model.ts";
import type { Planning } from "./lane-plan.ts";

export interface ForkWish {
  /** The lane as it would run isolated. */
  identity: Identity;
  runtime: Runtime;
  isForced: boolean;
  /** Whether the call itself named the thinking level. */
  namesThinking: boolean;
}

type Decision = { obstacle: string } | { identity: Identity; point: ForkPoint; notes: string[] };

const PROGRAMS: Record<string, Search["programs"]> = { grep: ["rg", "grep"], find: ["find"], ls: ["ls"] };

/** The master declares bash but usually not grep, find or ls, and one more declaration would discard its cache. */
function chooseSearch(
  { identity, isForced }: ForkWish,
  { master }: Planning,
  point: ForkPoint,
): Search | string | undefined {
  const { tools, search } = identity;
  const declared = point.declaredTools;
  const hasShell = tools.some(isShell);
  const programs = hasShell ? [] : tools.flatMap((tool) => PROGRAMS[tool] ?? []);
  if (tools.includes("read") && (programs.length > 0 || search)) programs.push("git");
  const borrowsBash = programs.length > 0 && declared.includes("bash");
  if (borrowsBash && !isBuiltinTool(master.session, "bash"))
    return "an extension has replaced the master's bash, and a read-only fork would step around it";
  if (borrowsBash && master.hasRewrittenCommand)
    return "an extension rewrites bash commands, and a read-only fork has no shell to run them";
  const isCovered = (tool: string): boolean => tool in PROGRAMS && (hasShell || borrowsBash);
  const missing = tools.filter((tool) => !declared.includes(tool) && !isCovered(tool));
  if (missing.length > 0) return `the master's request does not declare ${missing.join(", ")}`;
  if (search && !borrowsBash && !isForced)
    return "the master declares no bash through which a reviewer could read the diff";
  return borrowsBash ? { tool: "bash", programs } : undefined;
}

function costObstacle({ identity }: ForkWish, { master, config }: Planning, { tokens }: ForkPoint): string | undefined {
  const { forkMinTokens, forkMaxContextRatio } = config.context;
  const window = knownModel(identity.model, master)?.contextWindow ?? Number.POSITIVE_INFINITY;
  if (tokens < forkMinTokens)
    return `the conversation has about ${tokens} tokens, under the minimum of ${forkMinTokens}`;
  if (tokens > window * forkMaxContextRatio)
    return `the conversation has about ${tokens} tokens, over ${Math.round(forkMaxContextRatio * 100)}% of the context window`;
  if (identity.additionalArgs.some((arg) => ["--skill", "--no-skills", "--no-context-files"].includes(arg)))
    return "the configured additionalArgs change the child's prompt";
}

/** The child checks its payload against the master's. Where it cannot, it must run the same payload hooks. */
function rewriteObstacle(
  { identity, runtime, isForced }: ForkWish,
  { master }: Planning,
  isComparable: boolean,
): string | undefined {
  const rewriters = otherExtensions(master).filter((extension) => handles(extension, "before_provider_request"));
  if (rewriters.length === 0) return undefined;
  if (!isComparable && (rewriters.some(isInline) || identity.additionalArgs.includes("--no-extensions")))
    return "an extension that the child would not load rewrites the master's requests";
  // A pane that found a mismatch could not be started again unseen.
  if (runtime === "pane" && !isForced) return "an extension rewrites the master's requests";
}

/** Whether this lane can repeat the master's request, and as whom. */
export function decideFork(wish: ForkWish, planning: Planning): Decision {
  const { master, forkPoint: point } = planning;
  const { search: _, ...identity } = wish.identity;
  if (!master.session.sessionFile) return { obstacle: "the master's session is not saved" };
  if (!point) return { obstacle: "the master has no request under way to repeat" };
  if (identity.model !== masterModel({ request: point.request, session: master.session }))
    return { obstacle: `${identity.model} is not the master's model` };
  const tooCostly = wish.isForced ? undefined : costObstacle(wish, planning, point);
  if (tooCostly) return { obstacle: tooCostly };
  const search = chooseSearch(wish, planning, point);
  if (typeof search === "string") return { obstacle: search };

  const { reply } = point.request;
  const masterLevel = (reply?.thinkingLevel ?? master.session.thinkingLevel) as Thinking;
  // Such a reply shows that the level travels as a marker after the cached prefix. There is no marker for "off".
  const canShift = reply?.providerThinkingLevel !== undefined && identity.thinking !== "off" && masterLevel !== "off";
  const losesCache = wish.namesThinking && !canShift && identity.thinking !== masterLevel;
  const loss = `thinking "${identity.thinking}" differs from the master's "${masterLevel}", which discards the provider's cache`;
  if (losesCache && !wish.isForced) return { obstacle: loss };

  const pin = point.pin(master.session.sessionId);
  const obstacle = rewriteObstacle(wish, planning, pin.digest !== undefined);
  if (obstacle) return { obstacle };
  const thinking = canShift || losesCache ? identity.thinking : masterLevel;
  return {
    point,
    identity: { ...identity, thinking, pin, ...(search && { search }) },
    notes: losesCache ? [`The cache was lost: ${loss}.`] : [],
  };
}
