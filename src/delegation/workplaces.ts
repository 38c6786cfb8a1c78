import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { writes, writingTools } from "../contract/identity.ts";
import { wrapHook } from "../host/agent-session.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { attempt } from "../processes/timing.ts";
import type { TurnJournal } from "../storage/journal/turn-journal.ts";
import type { FileWatch } from "../work/file-watch.ts";
import type { CopyOptions, PrivateCopy } from "../work/private-copy.ts";
import { siteOf } from "../work/site.ts";
import type { Workplace } from "../work/workplace.ts";
import type { KnownChild } from "./known-child.ts";
import type { Registry } from "./registry.ts";

/** Gives each writer its workplace, and keeps the master and a writer in one tree from undoing each other's work. */
export class Workplaces {
  readonly #master: Master;
  readonly #registry: Registry;
  readonly #shared = new Map<Workplace, FileWatch>();

  constructor(master: Master, registry: Registry) {
    this.#master = master;
    this.#registry = registry;
    const unsubscribe = master.session.subscribe((event) => attempt(() => this.#see(event)));
    master.ended.addEventListener("abort", unsubscribe);
    wrapHook(master.session.agent, "beforeToolCall", master.ended, (inner) => async (call, signal) => {
      const { id, name } = call.toolCall;
      const watches = [...this.#shared.values()];
      const reason = watches.map((watch) => watch.checkMaster({ id, name, input: Object(call.args) })).find(Boolean);
      return reason ? { block: true, reason } : inner?.(call, signal);
    });
  }

  /** Undefined for a child that cannot write. */
  async for(
    { launch: { identity }, origin }: LanePlan,
    child: KnownChild,
    copy: Promise<PrivateCopy> | undefined,
    { journal, withLease }: Pick<CopyOptions, "withLease"> & { journal: TurnJournal },
  ): Promise<Workplace | undefined> {
    if (copy) return (await copy).forTurn({ seed: child.record?.seed, withLease });
    if (!writes(identity)) return undefined;
    const { SharedTree } = await lazily(() => import("../work/shared-tree.ts"));
    // A child relies on what it read in its earlier turns, and a fork on what the master had read when it called.
    const earlier = origin.kind === "copy" ? this.#registry.get(origin.from.handle) : child;
    const forkedAt = origin.kind === "fork" ? origin.point.request.reply?.timestamp : undefined;
    const knownSince = earlier?.saved.state.turns.at(-1)?.endedAt ?? forkedAt ?? Date.now();
    const tree = new SharedTree(siteOf(this.#master), writingTools(identity), knownSince, (before) =>
      journal.noteSnapshot(before),
    );
    this.#shared.set(tree, tree.watch);
    return tree;
  }

  forget(workplace: Workplace | undefined): void {
    if (workplace) this.#shared.delete(workplace);
  }

  #see(event: AgentSessionEvent): void {
    for (const watch of this.#shared.values()) {
      if (event.type === "tool_execution_start")
        watch.masterBegins({ id: event.toolCallId, name: event.toolName, input: Object(event.args) });
      if (event.type === "tool_execution_end") watch.masterEnds(event.toolCallId, event.isError);
    }
  }
}
