import { EventEmitter, once } from "node:events";
import { AGENTS_TOOL } from "../contract/call.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { Master } from "../host/master.ts";
import type { BackgroundChild } from "./background-child.ts";
import { Deliveries } from "./deliveries.ts";
import { Lanes } from "./lanes.ts";
import { closePane } from "./panes/pane-process.ts";
import { Panes } from "./panes/panes.ts";
import { Store } from "./store.ts";
import { Tracker } from "./tracker.ts";
import { Widget } from "./widget.ts";

/** The children that outlast a call, from the start of a master's session to its end. */
export class Background {
  readonly tracker: Tracker;
  readonly lanes: Lanes;
  readonly panes: Panes;
  readonly deliveries: Deliveries;
  readonly widget: Widget;
  readonly #master: Master;
  readonly #store: Store;
  readonly #changes = new EventEmitter().setMaxListeners(0);

  /** Picks up where this session's last master left off. Throws when results could not be kept. */
  constructor(delegation: Delegation) {
    const all = (): BackgroundChild[] => [...this.tracker.children.values()];
    this.#master = delegation.master;
    this.#store = new Store(this.#master);
    this.tracker = new Tracker(this.#store, delegation, () => this.#publish());
    this.deliveries = new Deliveries(this.#store, delegation, () => all().some(({ isBusy }) => isBusy));
    this.lanes = new Lanes(delegation, this.tracker, this.deliveries);
    this.panes = new Panes(delegation, this.tracker);
    this.widget = new Widget(this.#master, () =>
      all().flatMap((child) => (child.liveness === "dead" ? [] : child.row(false))),
    );
    // Nobody has asked the master for anything yet.
    this.deliveries.hush();
    this.#publish();
  }

  /** For a caller that cannot take a later delivery. Stops the child if the signal fires. */
  async waitFor(child: BackgroundChild, signal: AbortSignal): Promise<void> {
    this.deliveries.awaited.add(child.handle);
    try {
      for (let told: string | undefined; child.isBusy; await once(this.#changes, "change", { signal })) {
        const { question } = child.saved.state;
        if (question !== undefined && question !== told)
          this.#master.tell(`A pane asks: ${question}\nAnswer it there: ${child.pane?.heading.attachCommand}`);
        told = question;
      }
    } catch {
      await this.stop(child, "The call was cancelled.");
    } finally {
      // The caller collects the result before anything else can run.
      setImmediate(() => this.deliveries.awaited.delete(child.handle));
    }
  }

  /** Whoever stops a child knows of it, so the master is not woken. */
  async stop(child: BackgroundChild, reason: string): Promise<void> {
    const { lane, handle } = child;
    this.deliveries.awaited.add(handle);
    lane?.stop(reason);
    await (lane ? lane.stopped : closePane(child.folder));
    this.tracker.follow(child);
    this.deliveries.hush(handle);
    this.deliveries.awaited.delete(handle);
    this.#publish();
  }

  /** Call after the lanes have ended. */
  async close(closePanes: boolean): Promise<void> {
    await this.panes.opening;
    if (closePanes) await Promise.all(this.panes.open.map((child) => this.stop(child, "")));
    this.#store.close();
  }

  #publish(): void {
    this.#changes.emit("change");
    if (this.#master.ended.aborted) return;
    if (this.tracker.children.size > 0) this.#master.activateTool(AGENTS_TOOL);
    this.widget.update();
    this.deliveries.send();
  }
}
