import { existsSync } from "node:fs";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Identity, StoredPrefix } from "../contract/identity.ts";
import type { Master, MasterRequest } from "../host/master.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { prefixFile } from "../storage/paths.ts";
import { ForkPoint } from "../storage/sessions/fork-point.ts";
import { writeLookupFile } from "../storage/sessions/lookup-file.ts";
import { loadPrefix, PrefixStore } from "../storage/sessions/prefix-store.ts";
import { messageOf } from "../text/plain.ts";

/** The master's conversation as its children get it: inherited by a fork, or in a file to look things up in. */
export class Conversations {
  readonly #master: Master;
  readonly #store: PrefixStore;
  readonly #stored = new WeakMap<ForkPoint, StoredPrefix>();
  readonly #written = new WeakMap<ForkPoint, Promise<void>>();
  /** It lasts as long as the request does. */
  readonly #points = new WeakMap<MasterRequest, ForkPoint>();

  constructor(master: Master) {
    this.#master = master;
    this.#store = new PrefixStore(prefixFile(master.sessionFolder));
  }

  pointOf(request: MasterRequest): ForkPoint {
    const point = this.#points.get(request) ?? new ForkPoint(request);
    this.#points.set(request, point);
    return point;
  }

  /** The identity to record. A fork that cannot be stored runs all the same, and says so. */
  stored({ origin, launch: { identity }, heading }: LanePlan): Identity {
    if (origin.kind !== "fork" || !identity.pin) return identity;
    try {
      const stored = this.#stored.get(origin.point) ?? this.#store.save(origin.point.inherited);
      this.#stored.set(origin.point, stored);
      return { ...identity, pin: { ...identity.pin, stored } };
    } catch (error) {
      heading.notes.push(`What it inherited could not be stored, so a later turn will lack that: ${messageOf(error)}`);
      return identity;
    }
  }

  inheritedBy({ origin, launch, heading }: LanePlan): AgentMessage[] | undefined {
    if (origin.kind === "fork") return origin.point.inherited;
    const { stored } = launch.identity.pin ?? {};
    const file = prefixFile(this.#master.sessionFolder);
    const messages = stored && loadPrefix(file, stored);
    const fate = existsSync(file) ? "is damaged" : "is no longer stored";
    if (stored && !messages)
      heading.notes.push(`The conversation that it inherited ${fate}, so it has only its own turns.`);
    return messages;
  }

  /** Settles when the file that the plan's task names is there, or cannot be. */
  lookupFor({ origin }: LanePlan): Promise<void> | undefined {
    const point = origin.kind === "empty" ? origin.lookup : undefined;
    if (!point) return undefined;
    const written =
      this.#written.get(point) ?? writeLookupFile(this.#master.sessionFolder, point.messages).catch(() => {});
    this.#written.set(point, written);
    return written;
  }
}
