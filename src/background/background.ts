import { EventEmitter, once } from "node:events";
import { rmSync } from "node:fs";
import { AGENTS_TOOL } from "../contract/call.ts";
import { newHandle, newId } from "../contract/ids.ts";
import { STRUCTURED_TEXT_BYTES } from "../contract/limits.ts";
import type { LaneResult, TurnReport } from "../contract/result.ts";
import { headBytes, messageOf, oneLine } from "../contract/text.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { Lane } from "../delegation/lane.ts";
import type { PaneFile } from "../journal/pane-folder.ts";
import type { Starter } from "../journal/records.ts";
import { TurnJournal } from "../journal/turn-journal.ts";
import { watchFolder } from "../journal/watch.ts";
import type { MultiplexerName } from "../multiplexers/choose.ts";
import type { LanePlan } from "../plan/lane-plan.ts";
import { laneResult } from "../report/lane-result.ts";
import { createSessionFile } from "../sessions/session-file.ts";
import { emptyReport } from "../turn/fold.ts";
import { BackgroundChild } from "./background-child.ts";
import { Deliveries } from "./deliveries.ts";
import { closePane, launchPane, preparePane } from "./panes.ts";
import { Store } from "./store.ts";
import { Widget } from "./widget.ts";

/** The children that outlast a call: it starts them, follows their journals, and has their results delivered. */
export class Background {
  readonly children = new Map<string, BackgroundChild>();
  readonly deliveries: Deliveries;
  readonly widget: Widget;
  readonly #delegation: Delegation;
  readonly #store: Store;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** A multiplexer places each pane by where the last one went. */
  #opening: Promise<unknown> = Promise.resolve();

  /** Picks up where this session's last master left off. Throws when results could not be kept. */
  constructor(delegation: Delegation) {
    this.#delegation = delegation;
    this.#store = new Store(delegation.master);
    const all = (): BackgroundChild[] => [...this.children.values()];
    this.deliveries = new Deliveries(this.#store, delegation, () => all().some(({ isBusy }) => isBusy));
    this.widget = new Widget(delegation.master, () =>
      all().flatMap((child) => (child.liveness === "dead" ? [] : child.row(false))),
    );
    for (const handle of this.#store.children.keys()) this.#follow(this.#child(handle));
    // Nobody has asked the master for anything yet.
    this.deliveries.hush();
    this.#publish();
  }

  get openPanes(): BackgroundChild[] {
    return [...this.children.values()].filter(({ pane, liveness }) => pane && liveness !== "dead");
  }

  startLane(plan: LanePlan, by: Starter): LaneResult {
    const turnId = newId();
    let journal: TurnJournal | undefined;
    let sessionId = "";
    const lane: Lane = this.#delegation.start(plan, {
      isBackground: true,
      onEvent: (event) => {
        if (sessionId !== lane.heading.sessionId) journal?.start(lane.heading);
        sessionId = lane.heading.sessionId;
        journal?.see(event, () => lane.view());
      },
    });
    try {
      const child = this.#child(lane.handle);
      child.lane = lane;
      journal = new TurnJournal(child.saved.folder, turnId, by);
      // Saved now, so that a lane still in the queue at a crash is reported too.
      child.saved.openTurn(turnId, by, lane.heading, Date.now());
      this.#store.save();
      this.refresh(child);
    } catch (error) {
      lane.note(`It has no journal: ${messageOf(error)}`);
    }
    void lane.done.then(() => this.#completeLane(lane, lane.report, journal, { turnId, by }));
    return lane.view();
  }

  /** Posts a task to a pane, and opens the pane if it is new or gone. The pane steers its turn or starts the next. */
  async sendToPane(plan: LanePlan, by: Starter, preferred: MultiplexerName | undefined): Promise<LaneResult> {
    const { master, lockFolder } = this.#delegation;
    const { identity, source } = plan.launch;
    const handle = plan.origin.kind === "new" ? newHandle() : plan.origin.lineage.handle;
    let child: BackgroundChild | undefined;
    try {
      child = this.#child(handle);
      this.#follow(child);
      const session =
        source.kind === "existing"
          ? source.session
          : createSessionFile(master, child.saved.folder, source.kind === "fork" ? source.point : undefined);
      const duty = plan.heading.duty ?? child.pane?.heading.duty;
      const heading = {
        ...plan.heading,
        handle,
        sessionId: session.id,
        sessionFile: session.file,
        ...(duty && { duty }),
      };
      const first: PaneFile = child.pane ?? { version: 1, heading, identity, session, lockFolder };
      child.pane = { ...first, heading: { ...first.heading, ...(duty && { duty }) } };
      child.folder.write(child.pane);
      child.folder.post({ version: 1, by, heading, task: plan.task });
      if (child.liveness === "dead") await this.#open(child, child.pane, preferred);
      this.refresh(child);
      return child.withAttach(laneResult(heading, emptyReport(heading.model, "running")));
    } catch (error) {
      if (child) this.#withdraw(child, plan.origin.kind === "new");
      const errorMessage = oneLine(`The pane could not be opened. ${messageOf(error)}`, 600);
      return laneResult(plan.heading, { ...emptyReport(plan.heading.model, "failed"), errorMessage });
    }
  }

  /** For a caller that cannot take a later delivery. Stops the child if the signal fires. */
  async waitFor(child: BackgroundChild, signal: AbortSignal): Promise<void> {
    this.deliveries.awaited.add(child.handle);
    try {
      while (child.isBusy) await once(this.#changes, "change", { signal });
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
    this.#follow(child);
    this.deliveries.hush(handle);
    this.deliveries.awaited.delete(handle);
    this.#publish();
  }

  refresh(child: BackgroundChild): void {
    this.#follow(child);
    this.#publish();
  }

  /** Call after the lanes have ended. */
  async close(closePanes: boolean): Promise<void> {
    await this.#opening;
    if (closePanes) await Promise.all(this.openPanes.map((child) => this.stop(child, "")));
    this.#store.close();
  }

  #child(handle: string): BackgroundChild {
    const child = this.children.get(handle) ?? new BackgroundChild(this.#store.child(handle));
    this.children.set(handle, child);
    return child;
  }

  async #open(child: BackgroundChild, pane: PaneFile, preferred: MultiplexerName | undefined): Promise<void> {
    const { master } = this.#delegation;
    preparePane(master, child.folder, pane);
    child.saved.exitCause = undefined;
    child.saved.question = undefined;
    child.look();
    const opened = this.#opening.then(() => launchPane(master, child.folder, pane, preferred));
    this.#opening = opened.catch(() => {});
    child.pane = await opened;
  }

  /** The caller hears of the failure, so no journal may report it again. */
  #withdraw(child: BackgroundChild, isNew: boolean): void {
    for (const name of child.folder.unread()) child.folder.removeLetter(name);
    child.look();
    if (!isNew) return;
    child.watch?.abort();
    rmSync(child.saved.folder, { recursive: true, force: true });
    for (const known of [this.children, this.#store.children, this.#delegation.lineages.panes])
      known.delete(child.handle);
  }

  #completeLane(
    lane: Lane,
    report: TurnReport,
    journal: TurnJournal | undefined,
    turn: { turnId: string; by: Starter },
  ): void {
    const child = this.children.get(lane.handle);
    if (child) child.lane = undefined;
    try {
      if (!journal) throw new Error("it has no journal");
      journal.complete(lane.heading, report, this.#delegation.master.agentDir);
    } catch (error) {
      delete child?.saved.state.open;
      lane.note(`This result could not be saved: ${messageOf(error)}`);
      const source = {
        result: laneResult(lane.heading, { ...report, finalText: headBytes(report.finalText, STRUCTURED_TEXT_BYTES) }),
      };
      this.deliveries.post({
        id: this.#store.deliveryId(lane.handle, turn.turnId),
        wake: turn.by === "master",
        source,
      });
    }
    if (child) this.refresh(child);
  }

  #follow(child: BackgroundChild): void {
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

  #publish(): void {
    const { master } = this.#delegation;
    this.#changes.emit("change");
    if (master.ended.aborted) return;
    if (this.children.size > 0) master.activateTool(AGENTS_TOOL);
    this.widget.update();
    this.deliveries.send();
  }
}
