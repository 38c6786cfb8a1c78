import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import type { ServedBrief, ToolDeclaration } from "../child/brief.ts";
import { roleOf } from "../child/role.ts";
import { lentTool } from "../host/agent-session.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import type { Borrower } from "./borrower.ts";
import { configuredKey, mastersKey, secretsOf, sendsOwnRequests } from "./requests.ts";

/** The child's tools that an extension or an MCP server provides, or has replaced. */
function standInsFor({ identity }: Launch, { session }: Master): ToolDeclaration[] {
  return identity.tools.flatMap((name) => {
    const tool = lentTool(session, name);
    if (!tool) return [];
    const { label, description, parameters, promptSnippet, promptGuidelines, executionMode } = tool;
    const optional = {
      ...(promptSnippet && { promptSnippet }),
      ...(promptGuidelines && { promptGuidelines }),
      ...(executionMode && { executionMode }),
    };
    return { name, label, description, parameters, ...optional };
  });
}

/** The person's standing instructions. A prompt from the master's command line is for the master alone. */
function promptFor({ launch, workplace }: Borrower, { session, args, cwd, agentDir }: Master): ServedBrief["prompt"] {
  const loader = session.resourceLoader;
  const { additionalArgs } = launch.settings;
  const hasFiles = !args.noContextFiles && !additionalArgs.includes("--no-context-files");
  const files = hasFiles ? loadProjectContextFiles({ cwd, agentDir }) : [];
  const customPrompt = loader.getSystemPromptSource() && !args.systemPrompt ? loader.getSystemPrompt() : undefined;
  const appends = loader.getAppendSystemPromptSources().length > 0 && !args.appendSystemPrompt;
  return {
    skills: additionalArgs.includes("--no-skills") ? [] : loader.getSkills().skills,
    contextFiles: files.map(({ path, content }) => ({ path: workplace?.paths?.inCopy(path) ?? path, content })),
    ...(customPrompt && { customPrompt }),
    ...(appends && { appendSystemPrompt: loader.getAppendSystemPrompt().join("\n\n") }),
  };
}

export function briefFor(
  borrower: Borrower,
  conversation: { sessionFile: string; sessionTimeMs: number | undefined; inherited: AgentMessage[] | undefined },
  master: Master,
): ServedBrief {
  const { id, launch, lifelineFolder, workplace } = borrower;
  const { identity, settings } = launch;
  const { session, runner } = master;
  const apiKey = (): string | undefined => configuredKey(settings) ?? mastersKey(master, identity.model);
  return {
    ...conversation,
    id,
    identity,
    role: roleOf(identity, false),
    lifelineFolder,
    env: settings.env,
    shellIsReplaced: lentTool(session, "bash") !== undefined,
    standIns: standInsFor(launch, master),
    cwd: workplace?.paths?.cwd ?? master.cwd,
    model: master.findModel(identity.model),
    piSettings: session.settingsManager.getSettings(),
    prompt: promptFor(borrower, master),
    flags: [...runner.getFlagValues()],
    masterHooks: {
      context: master.contextHooks.live.length > 0,
      payload: runner.hasHandlers("before_provider_request"),
      headers: runner.hasHandlers("before_provider_headers"),
    },
    ...(sendsOwnRequests(launch, master) && {
      ownRequests: { apiKey: apiKey(), secrets: secretsOf(settings, master) },
    }),
  };
}
