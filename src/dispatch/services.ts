import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { AssistantMessageEvent } from "@earendil-works/pi-ai";
import type {
  AgentSessionEvent,
  ExtensionAPI,
  ExtensionContext,
  SessionStartEvent,
} from "@earendil-works/pi-coding-agent";
import type { Background } from "../background/background.ts";
import { DELEGATE_TOOL } from "../contract/call.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { EarlyStart } from "../delegation/early-start.ts";
import { lazily } from "../host/lazily.ts";
import { Master } from "../host/master.ts";
import { messageOf } from "../text/plain.ts";
import { costLine } from "../ui/cost-line.ts";
import type { WorkflowRun } from "../workflow/workflow-run.ts";

/** One master session's parts. Each is loaded on first need, so an unused one costs nothing. */
export class Services {
  readonly master: Master;
  readonly workflows = new Map<string, WorkflowRun>();
  /** Absent until this session has had a background or pane child. */
  background: Background | undefined;
  #loading: Promise<Delegation> | undefined;
  #delegation: Delegation | undefined;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.master = new Master(pi, ctx);
    const unsubscribe = this.master.session.subscribe((event) => this.#see(event));
    this.master.ended.addEventListener("abort", unsubscribe);
  }

  delegation(): Promise<Delegation> {
    this.#loading ??= lazily(() => import("../delegation/delegation.ts")).then(({ Delegation }) => {
      this.#delegation = new Delegation(this.master);
      return this.#delegation;
    });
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
    if (!existsSync(dirname(master.sessionFolder))) return;
    const warn = (error: unknown): void =>
      master.tell(`Saved children could not be restored: ${messageOf(error)}`, "warning");
    await lazily(() => import("../background/other-sessions.ts"))
      .then(({ surveyProject }) => surveyProject(master, event))
      .catch(warn);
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
    await Promise.all([this.#delegation?.close(), ...[...this.workflows.values()].map(({ done }) => done)]);
    await this.background?.close(closePanes);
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
    if (!this.#loading) void Promise.allSettled([this.delegation(), lazily(() => import("../tools/delegate.ts"))]);
    this.#tell((early) => early.see(call, update.type === "toolcall_end"));
  }

  /** What is said while the core is still loading reaches it afterwards, in order. */
  #tell(news: (early: EarlyStart) => void): void {
    void this.#loading?.then(
      ({ earlyStart }) => news(earlyStart),
      () => {},
    );
  }
}
