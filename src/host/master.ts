import { createHash } from "node:crypto";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
  parseArgs,
} from "@earendil-works/pi-coding-agent";
import { plainText } from "../text/plain.ts";
import { sessionOf, wrapHook } from "./agent-session.ts";

/** The master's request as it left, and the reply to it so far. */
export interface MasterRequest {
  messages: AgentMessage[];
  payload?: unknown;
  reply?: AssistantMessage;
  /** Reading Pi's trust store takes a lock on disk, so the calls of one reply ask only once. */
  trusted?: boolean;
}

/** The Pi session that delegates. It only watches: nothing here changes what the master sends. */
export class Master {
  readonly pi: ExtensionAPI;
  readonly ctx: ExtensionContext;
  readonly session: AgentSession;
  readonly cwd: string;
  readonly agentDir = getAgentDir();
  readonly args = parseArgs(process.argv.slice(2));
  /** Absent between runs. */
  request: MasterRequest | undefined;
  /** An extension has been seen to change a bash command before it ran. */
  hasRewrittenCommand = false;
  /** Settles when no in-process child is loading extensions. */
  extensionLoads: Promise<void> = Promise.resolve();
  readonly #realCwd: string;
  readonly #life = new AbortController();
  /** Looked at once: a worker could later create such a file in a folder that nobody was asked about. */
  readonly #wasAskedForTrust: boolean;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.pi = pi;
    this.ctx = ctx;
    this.cwd = ctx.cwd;
    this.#realCwd = realpathSync.native(ctx.cwd);
    this.session = sessionOf(ctx);
    this.#wasAskedForTrust = hasTrustRequiringProjectResources(ctx.cwd);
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

  /** Where this project's lock and saved children are. Nothing makes it until it is needed. */
  get projectFolder(): string {
    const digest = createHash("sha256").update(this.#realCwd).digest("hex");
    return join(this.agentDir, "dede", "projects", digest.slice(0, 16));
  }

  get sessionFolder(): string {
    return join(this.projectFolder, "sessions", this.session.sessionId);
  }

  /** Says something to the person. Pi throws if a context is used after its session. */
  tell(text: string, level: "info" | "warning" | "error" = "info"): void {
    if (this.ended.aborted) return;
    if (this.ctx.hasUI) this.ctx.ui.notify(plainText(text), level);
    else console.error(plainText(text));
  }

  activateTool(name: string): void {
    const active = this.pi.getActiveTools();
    if (!active.includes(name)) this.pi.setActiveTools([...active, name]);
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
    wrapHook(agent, "onPayload", this.ended, (inner) => async (payload, model) => {
      const final = (await inner?.(payload, model)) ?? payload;
      if (this.request) this.request.payload ??= final;
      return final;
    });
    wrapHook(agent, "beforeToolCall", this.ended, (inner) => async (call, signal) => {
      const { command } = Object(call.args);
      const verdict = await inner?.(call, signal);
      this.hasRewrittenCommand ||= call.toolCall.name === "bash" && Object(call.args).command !== command;
      return verdict;
    });
    const unsubscribe = this.session.subscribe((event) => {
      if (event.type === "agent_settled") this.request = undefined;
      else if (this.request && "message" in event && event.message.role === "assistant")
        this.request.reply = event.message;
    });
    this.ended.addEventListener("abort", unsubscribe);
  }
}
