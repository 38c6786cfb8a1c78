import {
  type AgentSession,
  DefaultResourceLoader,
  getAgentDir,
  type LoadExtensionsResult,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { CONTEXT_EVENTS } from "../host/context-hooks.ts";
import type { ServedBrief } from "./brief.ts";

/** Runs these extensions' factories and nothing else of them. A hook that did not load would hide nothing, so that throws. */
export async function loadHookCopies(paths: string[]): Promise<LoadExtensionsResult> {
  const loader = new DefaultResourceLoader({
    cwd: process.cwd(),
    agentDir: getAgentDir(),
    settingsManager: SettingsManager.inMemory({}, { projectTrusted: false }),
    additionalExtensionPaths: paths,
    noExtensions: true,
    noSkills: true,
    noPromptTemplates: true,
    noThemes: true,
    noContextFiles: true,
  });
  await loader.reload();
  const [failure] = loader.getExtensions().errors;
  if (failure) throw new Error(`The context hook in ${failure.path} did not load in the child: ${failure.error}`);
  return loader.getExtensions();
}

/** Gives the session the copies' `context` hooks alone. Whatever those hooks do then happens to the child. */
export function adoptHookCopies(session: AgentSession, copies: LoadExtensionsResult, { flags }: ServedBrief): void {
  const own = session.resourceLoader.getExtensions();
  Object.assign(copies.runtime, own.runtime, { flagValues: new Map([...copies.runtime.flagValues, ...flags]) });
  for (const copy of copies.extensions) {
    const handlers = new Map([...copy.handlers].filter(([event]) => CONTEXT_EVENTS.includes(event)));
    own.extensions.push({ ...copy, handlers, tools: new Map(), commands: new Map() });
  }
}
