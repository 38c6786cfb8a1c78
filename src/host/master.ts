import { realpathSync } from "node:fs";
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  type Extension,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionRunner,
  getAgentDir,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
  parseArgs,
} from "@earendil-works/pi-coding-agent";
import { modelName, splitModel } from "../contract/identity.ts";
import { sessionsFolder } from "../storage/paths.ts";
import type { SentRequest } from "../storage/sessions/fork-point.ts";
import { plainText } from "../text/plain.ts";
import { sessionOf, wrapHook } from "./agent-session.ts";
import { ContextHooks } from "./context-hooks.ts";

export interface MasterRequest extends SentRequest {
  /** Reading Pi's trust store takes a lock on disk, so the calls of one reply ask only once. */
  trusted?: boolean;
}

/** The Pi session that delegates. It only watches: nothing here changes what the master sends. */
export class Master {
  readonly pi: ExtensionAPI;
  readonly ctx: ExtensionContext;
  readonly session: AgentSession;
  readonly cwd: string;
  readonly realCwd: string;
  readonly agentDir = getAgentDir();
  readonly args = parseArgs(process.argv.slice(2));
  /** Absent between runs. */
  request: MasterRequest | undefined;
  readonly contextHooks: ContextHooks;
  readonly #warnings = new Set<string>();
  readonly #life = new AbortController();
  /** Looked at once: a worker could later create such a file in a folder that nobody was asked about. */
  readonly #wasAskedForTrust: boolean;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.pi = pi;
    this.ctx = ctx;
    this.cwd = ctx.cwd;
    this.realCwd = realpathSync.native(ctx.cwd);
    this.session = sessionOf(ctx);
    this.#wasAskedForTrust = hasTrustRequiringProjectResources(ctx.cwd);
    this.contextHooks = new ContextHooks(this.runner, this.extensions);
    this.#watchRequests();
  }

  /** Aborted when this session ends, reloads or is replaced. */
  get ended(): AbortSignal {
    return this.#life.signal;
  }

  end(): void {
    this.#life.abort("Interrupted: the master's session ended.");
  }

  get trusted(): boolean {
    const known: Pick<MasterRequest, "trusted"> = this.request ?? {};
    known.trusted ??= this.#isTrusted();
    return known.trusted;
  }

  get runner(): ExtensionRunner {
    return this.session.extensionRunner;
  }

  /** The list is Pi's own, in the order in which their hooks run. */
  get extensions(): readonly Extension[] {
    return this.session.resourceLoader.getExtensions().extensions;
  }

  /** Those that its model can reach now, directly or from a script. */
  get tools(): Set<string> {
    return new Set([...this.session.getActiveToolNames(), ...this.session.getCallableToolNames()]);
  }

  get sessionFolder(): string {
    return join(sessionsFolder(this.agentDir, this.realCwd), this.session.sessionId);
  }

  findModel(name: string): Model<Api> | undefined {
    const { model } = this.session;
    // Pi also runs on an id that is not in its catalogue.
    if (model && modelName(model) === name) return model;
    const { provider, id } = splitModel(name);
    return name.includes("/") ? this.ctx.modelRegistry.find(provider, id) : undefined;
  }

  /** For a fault that would be met again at every call. */
  warnOnce(text: string): void {
    if (!this.#warnings.has(text)) this.tell(text, "warning");
    this.#warnings.add(text);
  }

  /** Says something to the person. Pi throws if a context is used after its session. */
  tell(text: string, level: "info" | "warning" | "error" = "info"): void {
    if (this.ended.aborted) return;
    if (this.ctx.hasUI) this.ctx.ui.notify(plainText(text), level);
    else console.error(plainText(text));
  }

  /** Pi also calls a folder trusted when it holds nothing that Pi protects. That is nobody's decision. */
  #isTrusted(): boolean {
    return (
      this.ctx.isProjectTrusted() &&
      (this.#wasAskedForTrust ||
        this.args.projectTrustOverride === true ||
        this.session.settingsManager.getDefaultProjectTrust() === "always" ||
        new ProjectTrustStore(this.agentDir).get(this.cwd) === true)
    );
  }

  #watchRequests(): void {
    const { agent } = this.session;
    wrapHook(agent, "transformContext", this.ended, (inner) => async (messages, signal) => {
      const final = (await inner?.(messages, signal)) ?? messages;
      // Pi goes on to push the reply onto the same array.
      this.request = { messages: [...final] };
      return final;
    });
    const unsubscribe = this.session.subscribe((event) => {
      if (event.type === "agent_settled") this.request = undefined;
      else if (this.request && "message" in event && event.message.role === "assistant")
        this.request.reply = event.message;
    });
    this.ended.addEventListener("abort", unsubscribe);
  }
}
