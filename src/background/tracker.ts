import { rmSync } from "node:fs";
import type { Delegation } from "../delegation/delegation.ts";
import { watchFolder } from "../processes/watch.ts";
import { messageOf } from "../text/plain.ts";
import { BackgroundChild } from "./background-child.ts";
import type { Store } from "./store.ts";

/** Keeps the master's picture of each child in step with its journal and its processes. */
export class Tracker {
  readonly children = new Map<string, BackgroundChild>();
  readonly #store: Store;
  readonly #delegation: Delegation;
  readonly #onChange: () => void;

  constructor(store: Store, delegation: Delegation, onChange: () => void) {
    this.#store = store;
    this.#delegation = delegation;
    this.#onChange = onChange;
    for (const handle of store.children.keys()) this.follow(this.child(handle));
  }

  child(handle: string): BackgroundChild {
    const child = this.children.get(handle) ?? new BackgroundChild(this.#store.child(handle));
    this.children.set(handle, child);
    return child;
  }

  /** For a child that never started. */
  forget({ handle, folder, watch }: BackgroundChild): void {
    watch?.abort();
    for (const known of [this.children, this.#store.children, this.#delegation.lineages.panes]) known.delete(handle);
    delete this.#store.state.children[handle];
    rmSync(folder.path, { recursive: true, force: true });
  }

  refresh(child: BackgroundChild): void {
    this.follow(child);
    this.#onChange();
  }

  /** Reads what is new, and tells nobody. */
  follow(child: BackgroundChild): void {
    const { master, lineages } = this.#delegation;
    try {
      child.look();
      this.#store.catchUp(child.saved);
      if (child.liveness === "dead" && child.isBusy) {
        child.recordInterruption(master.agentDir);
        this.#store.catchUp(child.saved);
      }
    } catch (error) {
      this.#store.warn(`${child.saved.folder} cannot be followed: ${messageOf(error)}`);
    }
    const { pane, handle } = child;
    const index = Math.max(0, child.saved.state.turns.length - (child.isBusy ? 0 : 1));
    if (pane)
      lineages.panes.set(handle, { handle, runtime: "pane", identity: pane.identity, session: pane.session, index });
    if (child.lane || child.liveness === "dead") {
      child.watch?.abort();
      child.watch = undefined;
    } else if (!child.watch) {
      child.watch = new AbortController();
      watchFolder(child.saved.folder, AbortSignal.any([master.ended, child.watch.signal]), () => this.refresh(child));
    }
  }
}
