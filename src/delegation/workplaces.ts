import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { writes, writingTools } from "../contract/identity.ts";
import { isWritingTool } from "../contract/profiles.ts";
import { wrapHook } from "../host/agent-session.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { attempt } from "../processes/timing.ts";
import type { ToolCall } from "../turn/child.ts";
import type { CopyOptions, PrivateCopy } from "../work/private-copy.ts";
import { afterApplying } from "../work/repair.ts";
import { Sightings } from "../work/sightings.ts";
import { siteOf } from "../work/site.ts";
import { Trail } from "../work/trail.ts";
import type { Workplace } from "../work/workplace.ts";
import type { KnownChild } from "./known-child.ts";
import type { Registry } from "./registry.ts";

/** Gives each writer its workplace, and keeps the master and a writer in one tree from undoing each other's work. */
export class Workplaces {
  readonly #master: Master;
  readonly #registry: Registry;
  readonly #sightings = new WeakMap<KnownChild, Sightings>();
  /** Set from a writer's start until the master is next at rest with none at work, when it hears what they changed. */
  #mastersSightings: Sightings | undefined;
  readonly #mastersCalls = new Map<string, ToolCall>();

  constructor(master: Master, registry: Registry) {
    this.#master = master;
    this.#registry = registry;
    // A pane begins its turns by itself.
    registry.events.on("change", () => {
      if (!this.#mastersSightings && this.#hasWriters()) this.#watchMaster();
    });
    const unsubscribe = master.session.subscribe((event) => attempt(() => this.#see(event)));
    master.ended.addEventListener("abort", unsubscribe);
    wrapHook(master.session.agent, "beforeToolCall", master.ended, (inner) => async (call, signal) => {
      const { id, name } = call.toolCall;
      // The guards go first, since one may wait for the person while a child writes.
      const verdict = await inner?.(call, signal);
      if (this.#mastersSightings && isWritingTool(name)) await afterApplying(siteOf(master));
      const reason = this.#mastersSightings?.refusal({ id, name, input: Object(call.args) });
      return reason && !verdict?.block ? { block: true, reason } : verdict;
    });
  }

  /** Undefined for a child that cannot write. */
  async for(
    plan: LanePlan,
    child: KnownChild,
    copy: Promise<PrivateCopy> | undefined,
    { turnId, withLease }: Pick<CopyOptions, "withLease"> & { turnId: string },
  ): Promise<Workplace | undefined> {
    const { identity } = plan.launch;
    if (!writes(identity)) return undefined;
    this.#watchMaster();
    if (copy) return (await copy).forTurn({ seed: child.record?.seed, turnId, withLease });
    const { SharedTree } = await lazily(() => import("../work/shared-tree.ts"));
    const sightings = this.#sightings.get(child) ?? this.#firstSightings(plan);
    this.#sightings.set(child, sightings);
    return new SharedTree(siteOf(this.#master), turnId, writingTools(identity), sightings);
  }

  /** A child relies on what was read in the conversation that it goes on from, its own or the master's. */
  #firstSightings({ origin }: LanePlan): Sightings {
    const earlier = origin.kind === "copy" ? this.#registry.get(origin.from.handle) : undefined;
    const forkedAt = origin.kind === "fork" ? origin.point.request.reply?.timestamp : undefined;
    const since = earlier?.saved.state.turns.at(-1)?.endedAt ?? forkedAt ?? Date.now();
    return (earlier && this.#sightings.get(earlier)?.copy()) ?? new Sightings(this.#master.realCwd, since);
  }

  #watchMaster(): void {
    this.#mastersSightings ??= new Sightings(this.#master.realCwd, Date.now());
  }

  #hasWriters(): boolean {
    return this.#registry.all().some((child) => child.isBusy && child.record && writes(child.record.identity));
  }

  #see(event: AgentSessionEvent): void {
    const sightings = this.#mastersSightings;
    if (!sightings) return;
    if (event.type === "agent_settled" && !this.#hasWriters()) this.#mastersSightings = undefined;
    if (event.type === "tool_execution_start") {
      const call = { id: event.toolCallId, name: event.toolName, input: Object(event.args) };
      sightings.begin(call);
      if (isWritingTool(call.name)) this.#mastersCalls.set(call.id, call);
      this.#noteCall(call.id, "start");
    }
    if (event.type === "tool_execution_end") {
      sightings.end(event.toolCallId, event.isError);
      this.#noteCall(event.toolCallId, "end");
      this.#mastersCalls.delete(event.toolCallId);
    }
  }

  #noteCall(callId: string, moment: "start" | "end"): void {
    const call = this.#mastersCalls.get(callId);
    if (!call) return;
    for (const trail of Trail.allIn(siteOf(this.#master))) attempt(() => trail.note("master", call, moment));
  }
}
