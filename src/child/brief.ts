import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { BuildSystemPromptOptions, SettingsManager, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Environment } from "../contract/environment.ts";
import type { Identity } from "../contract/identity.ts";

/** What a child needs in order to declare a tool that runs in the master. */
export type ToolDeclaration = Pick<
  ToolDefinition,
  "name" | "label" | "description" | "parameters" | "promptSnippet" | "promptGuidelines" | "executionMode"
>;

/** All that a child is told before its task, in any runtime. */
export interface Brief {
  id: string;
  identity: Identity;
  role: string;
  /** Absent for a child that did not fork, or whose inherited messages are in its own file or have gone. */
  inherited?: AgentMessage[] | undefined;
  /** Where its commands record themselves for the lifeline. Absent if it has no shell. */
  lifelineFolder?: string | undefined;
  /** For its commands, over the environment of its process. */
  env: Environment;
  /** An extension has its own bash, which may be a sandbox or another machine, so searches go through it. */
  shellIsReplaced: boolean;
  standIns: ToolDeclaration[];
  /** The time at which to keep the session file, if it is among the project's. */
  sessionTimeMs?: number | undefined;
}

/** A `process` or `in-process` child discovers nothing by itself, so it is also told what the master has found. */
export interface ServedBrief extends Brief {
  cwd: string;
  sessionFile: string;
  /** Absent when only an extension in the child knows the model. */
  model: Model<Api> | undefined;
  piSettings: ReturnType<SettingsManager["getSettings"]>;
  prompt: Pick<BuildSystemPromptOptions, "skills" | "contextFiles" | "customPrompt" | "appendSystemPrompt">;
  /** The master's extension flags, for copies of its `context` hooks. */
  flags: [name: string, value: boolean | string][];
  masterHooks: { context: boolean; payload: boolean; headers: boolean };
  /** Set when something configured for the child bears on its requests, so that the master cannot send them. */
  ownRequests?: { apiKey: string | undefined; secrets: string[] };
}
