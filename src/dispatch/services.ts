import { existsSync } from "node:fs";
import type { AssistantMessageEvent } from "@earendil-works/pi-ai";
import type {
  AgentSessionEvent,
  ExtensionAPI,
  ExtensionContext,
  SessionStartEvent,
} from "@earendil-works/pi-coding-agent";
import type { Background } from "../background/background.ts";
import { DELEGATE_TOOL } from "../contract/call.ts";
import type { ChildRow } from "../contract/child-row.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { EarlyStart } from "../delegation/early-start.ts";
import { lazily } from "../host/lazily.ts";
import { Master } from "../host/master.ts";
import { attempt } from "../processes/timing.ts";
import { projectsFolder } from "../storage/paths.ts";
import { messageOf } from "../text/plain.ts";
import { costLine } from "../ui/cost-line.ts";

/** A workflow's run, as something that can be listed, read and stopped. */
export interface Run {
  readonly handle: string;
  readonly done: Promise<unknown>;
  row(): ChildRow;
  describe(): string;
  stop(): Promise<void>;
}

/** One master session's parts. Each is loaded on first need, so an unused one costs nothing. */
export class Services {
  readonly master: Master;
  readonly runs = new Map<string, Run>();
  /** Absent until this session has had a background or pane child, or has been returned to. */
  background: Background | undefined;
  readonly #warmUp: () => unknown;
  #loading: Promise<Delegation> | undefined;
  #delegation: Delegation | undefined;

  /** `warmUp` loads what a call will need, while the model is writing it. */
  constructor(pi: ExtensionAPI, ctx: ExtensionContext, warmUp: () => unknown) {
    this.master = new Master(pi, ctx);
    this.#warmUp = warmUp;
    const unsubscribe = this.master.session.subscribe((event) => attempt(() => this.#see(event)));
    this.master.ended.addEventListener("abort", unsubscribe);
  }

  delegation(): Promise<Delegation> {
    this.#loading ??= this.#load();
    return this.#loading;
  }

  /** Throws, with the cause, when results could not be kept. */
  async openBackground(): Promise<Background> {
    const delegation = await this.delegation();
    const { Background } = await lazily(() => import("../background/background.ts"));
    if (this.master.ended.aborted) throw new Error(this.master.ended.reason);
    this.background ??= new Background(delegation);
    return this.background;
  }

  async restore(event: SessionStartEvent): Promise<void> {
    const { master } = this;
    if (!existsSync(projectsFolder(master.agentDir))) return;
    const warn = (error: unknown): void =>
      master.tell(`Saved children could not be restored: ${messageOf(error)}`, "warning");
    await this.#lookAround(event).catch(warn);
    if (existsSync(master.sessionFolder)) await this.openBackground().catch(warn);
  }

  /** The master's turn is over. */
  settle(): void {
    const recent = this.#delegation?.settle();
    if (recent?.children && this.master.ctx.hasUI) this.master.tell(costLine(recent.children, recent.spending));
  }

  async close(closePanes: boolean): Promise<void> {
    if (this.master.ended.aborted) return;
    this.master.end();
    const { background } = this;
    const delegation = this.#delegation;
    await Promise.all([
      delegation?.stopLanes(),
      background?.panes.settled(),
      ...[...this.runs.values()].map(({ done }) => done),
    ]);
    if (closePanes)
      await Promise.all((background?.panes.open ?? []).map((child) => delegation?.registry.stop(child, "")));
    delegation?.outbox.close();
  }

  async #load(): Promise<Delegation> {
    try {
      const { Delegation } = await lazily(() => import("../delegation/delegation.ts"));
      this.#delegation = new Delegation(this.master);
      return this.#delegation;
    } catch (error) {
      // The package's folder may be back in a moment, as after an update.
      this.#loading = undefined;
      throw error;
    }
  }

  async #lookAround(event: SessionStartEvent): Promise<void> {
    const { surveyProject, repairProject } = await lazily(() => import("./start-up.ts"));
    surveyProject(this.master, event);
    await repairProject(this.master);
    attempt(async () => (await lazily(() => import("../storage/retention.ts"))).tidyStorage(this.master.agentDir));
  }

  #see(event: AgentSessionEvent): void {
    if (event.type === "message_update") this.#seeCall(event.assistantMessageEvent);
    else if (event.type === "tool_execution_start") this.#tell((early) => early.stopGuessing(event.toolCallId));
    else if (event.type === "tool_execution_end") this.#tell((early) => early.forget(event.toolCallId));
    else if (event.type === "turn_end") this.#tell((early) => early.forgetAll());
  }

  #seeCall(update: AssistantMessageEvent): void {
    if (update.type !== "toolcall_start" && update.type !== "toolcall_delta" && update.type !== "toolcall_end") return;
    const call = update.partial.content[update.contentIndex];
    if (call?.type !== "toolCall" || call.name !== DELEGATE_TOOL) return;
    // A failure to load is reported when the call runs.
    if (!this.#loading) attempt(() => Promise.all([this.delegation(), this.#warmUp()]));
    this.#tell((early) => early.see(call, update.type === "toolcall_end"));
  }

  /** What is said while the core is still loading reaches it afterwards, in order. */
  #tell(news: (early: EarlyStart) => void): void {
    attempt(() => this.#loading?.then(({ earlyStart }) => news(earlyStart)));
  }
}
