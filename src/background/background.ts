import { existsSync } from "node:fs";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import { attempt } from "../processes/timing.ts";
import { Deliveries } from "./deliveries.ts";
import { Panes } from "./panes/panes.ts";
import { Widget } from "./widget.ts";

/** Its master was killed before it was given its task or its session, so nobody has heard of it. */
function neverOpened({ isPane, isActive, saved, record }: KnownChild): boolean {
  if (!isPane || isActive || saved.state.heading || !record) return false;
  return record.address === undefined && !existsSync(record.session.file);
}

/** What children that outlast a call need, from the start of a master's session to its end. */
export class Background {
  readonly panes: Panes;
  readonly deliveries: Deliveries;
  readonly widget: Widget;

  /** Picks up where this session's last master left off. Throws when results could not be kept. */
  constructor(delegation: Delegation) {
    const { master, registry, outbox } = delegation;
    const obstacle = outbox.own();
    if (obstacle) throw new Error(obstacle);
    this.deliveries = new Deliveries(delegation);
    this.panes = new Panes(delegation);
    this.widget = new Widget(master, () =>
      registry
        .all()
        .flatMap((child) => (child.turn?.isInBackground || (child.isPane && child.isActive) ? child.row() : [])),
    );
    for (const child of registry.all()) {
      registry.follow(child);
      if (neverOpened(child)) registry.forget(child);
    }
    // Nobody has asked the master for anything yet.
    outbox.hush();
    const publish = (): void =>
      attempt(() => {
        if (master.ended.aborted) return;
        this.deliveries.send();
        this.widget.update();
      });
    registry.events.on("change", publish);
    publish();
  }
}
