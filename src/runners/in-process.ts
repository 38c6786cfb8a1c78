import {
  type AgentSession,
  createAgentSession,
  createExtensionRuntime,
  createSyntheticSourceInfo,
  type Extension,
  type ResourceLoader,
  SessionManager,
} from "@earendil-works/pi-coding-agent";
import type { ServedBrief } from "../child/brief.ts";
import type { MasterLink } from "../child/link.ts";
import type { Subject } from "../child/policy.ts";
import { serveFromMaster } from "../child/served.ts";
import { SessionChild } from "../child/session-child.ts";
import type { Master } from "../host/master.ts";
import { Lifeline } from "../processes/lifeline.ts";
import { within } from "../processes/timing.ts";
import { backdate } from "../storage/sessions/session-file.ts";
import type { StartedChild } from "./started-child.ts";

const SHUTDOWN_MS = 2000;
const PATH = "<pi-dede>";

/** Pi's own loader would search the disk for what the brief already holds. This one has only our policy. */
function bareResources(): { resourceLoader: ResourceLoader; pi: Subject["pi"] } {
  const runtime = createExtensionRuntime();
  const sourceInfo = createSyntheticSourceInfo(PATH, { source: "sdk" });
  const parts = { handlers: new Map(), tools: new Map(), commands: new Map(), flags: new Map(), shortcuts: new Map() };
  const policy: Extension = { ...parts, path: PATH, resolvedPath: PATH, sourceInfo, messageRenderers: new Map() };
  const on = (event: string, handler: unknown): unknown =>
    parts.handlers.set(event, [...(parts.handlers.get(event) ?? []), handler]);
  return {
    pi: {
      on: on as Subject["pi"]["on"],
      appendEntry: (type, data) => runtime.appendEntry(type, data),
      registerTool(definition) {
        parts.tools.set(definition.name, { definition, sourceInfo });
        runtime.refreshTools();
      },
    },
    resourceLoader: {
      getExtensions: () => ({ extensions: [policy], errors: [], runtime }),
      getSkills: () => ({ skills: [], diagnostics: [] }),
      getPrompts: () => ({ prompts: [], diagnostics: [] }),
      getThemes: () => ({ themes: [], diagnostics: [] }),
      getAgentsFiles: () => ({ agentsFiles: [] }),
      getSystemPrompt: () => undefined,
      getSystemPromptSource: () => undefined,
      getAppendSystemPrompt: () => [],
      getAppendSystemPromptSources: () => [],
      extendResources: () => {},
      reload: async () => {},
    },
  };
}

/** An SDK session inside the master. */
export class InProcessChild extends SessionChild implements StartedChild {
  readonly lifeline: Lifeline | undefined;
  readonly #master: Master;
  #brief: ServedBrief | undefined;
  #created: Promise<AgentSession> | undefined;
  #isStopped = false;

  constructor(master: Master, hasShell: boolean) {
    super();
    this.#master = master;
    this.lifeline = hasShell ? new Lifeline().start() : undefined;
  }

  get backstop(): Lifeline | undefined {
    return this.lifeline;
  }

  brief(brief: ServedBrief, link: MasterLink): void {
    this.#brief = brief;
    this.#created = this.#create(brief, link);
    // The prompt reports it.
    this.#created.catch(() => {});
  }

  override async prompt(text: string): Promise<void> {
    await this.#created;
    if (!this.#isStopped) await super.prompt(text);
  }

  /** A turn can be stopped while the session is still being made, and its prompt must not follow. */
  override abort(): Promise<void> {
    this.#isStopped = true;
    return super.abort();
  }

  async end(): Promise<void> {
    this.#isStopped = true;
    await within(
      SHUTDOWN_MS,
      Promise.resolve(this.#created).then((session) => session?.dispose()),
    );
    if (this.#brief?.sessionTimeMs !== undefined) backdate(this.#brief.sessionFile, this.#brief.sessionTimeMs);
    await this.lifeline?.cut();
  }

  async #create(brief: ServedBrief, link: MasterLink): Promise<AgentSession> {
    const { cwd, model, identity } = brief;
    const { settingsManager, modelRuntime } = this.#master.session;
    const { pi, resourceLoader } = bareResources();
    if (!model) throw new Error(`The master does not know the model ${identity.model}.`);
    const { session } = await createAgentSession({
      cwd,
      model,
      thinkingLevel: identity.thinking,
      resourceLoader,
      settingsManager,
      // The policy replaces some of its methods, and the master's own must stay as they are.
      modelRuntime: Object.create(modelRuntime),
      sessionManager: SessionManager.open(brief.sessionFile, undefined, cwd),
      noTools: "builtin",
    });
    await serveFromMaster({ pi, session, cwd, until: new AbortController().signal }, brief, link);
    this.attach(session);
    return session;
  }
}
