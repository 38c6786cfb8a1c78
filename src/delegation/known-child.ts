import { existsSync, rmSync } from "node:fs";
import type { ChildRow } from "../contract/child-row.ts";
import { emptyReport, endedReport, laneResult } from "../contract/lane-result.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Master } from "../host/master.ts";
import type { EarlierChild } from "../plan/lane-plan.ts";
import { livenessOf } from "../processes/liveness.js";
import { type ChildRecord, readRecord, writeRecord } from "../storage/child-record.ts";
import { stagedText } from "../storage/journal/output.ts";
import type { SavedChild } from "../storage/journal/saved-child.ts";
import { TurnJournal } from "../storage/journal/turn-journal.ts";
import { PaneFolder } from "../storage/pane-folder.ts";
import { unlandedMarker } from "../storage/paths.ts";
import { unreadSentence } from "../turn/wording.ts";
import { readAddendum } from "../work/addendum.ts";
import { siteOf } from "../work/site.ts";
import { turnFolder } from "../work/trail.ts";

/** A turn that this master is running. */
export interface RunningTurn {
  /** Nobody waits for it, so a later call may steer it and the widget shows it. */
  readonly isInBackground: boolean;
  readonly done: Promise<LaneResult>;
  view(): LaneResult;
  /** False when the turn is over. */
  steer(text: string, by: "master" | "person"): boolean;
  note(text: string): void;
  stop(reason: string): void;
}

/** How a turn that nobody is left to finish is to be recorded. */
export interface Verdict {
  status: "failed" | "timed_out" | "cancelled";
  cause: string;
}

/** One child of this session, whatever its runtime and however it ended: its record, its journal and its turn under way. */
export class KnownChild {
  readonly saved: SavedChild;
  readonly folder: PaneFolder;
  turn: RunningTurn | undefined;
  /** Settles when the process of its last turn has gone. */
  stopped: Promise<void> = Promise.resolve();
  /** While `continueFrom` or `resume` takes its handle. */
  offer: EarlierChild["offer"];
  /** Why its offer has lapsed. */
  expiry: string | undefined;
  /** A turn that its journal could not take. */
  unsaved: LaneResult | undefined;
  /** How many callers are waiting for its results, which are not delivered meanwhile. */
  awaited = 0;
  /** As of the last look. A failed probe is not a death. */
  liveness: "alive" | "dead" | "unknown" = "dead";
  /** Set while its folder is watched. */
  watch: AbortController | undefined;
  /** Set when we have ended its pane ourselves. */
  verdict: Verdict | undefined;
  unread: string[] = [];
  #record: ChildRecord | undefined;

  constructor(saved: SavedChild) {
    this.saved = saved;
    this.folder = new PaneFolder(saved.folder);
  }

  get handle(): string {
    return this.saved.handle;
  }

  /** Read on first need, since a long session has thousands. */
  get record(): ChildRecord | undefined {
    this.#record ??= readRecord(this.saved.folder);
    return this.#record;
  }

  get id(): string {
    return this.turn?.view().id ?? this.unsaved?.id ?? this.saved.state.heading?.id ?? this.record?.id ?? this.handle;
  }

  get isPane(): boolean {
    return (this.saved.state.heading ?? this.record)?.runtime === "pane";
  }

  get isBusy(): boolean {
    return Boolean(this.turn || this.saved.state.open) || this.unread.length > 0;
  }

  get isActive(): boolean {
    return this.isBusy || this.liveness !== "dead";
  }

  /** The folder of its private copy, if that may hold work that the person's tree does not. */
  get unlandedCopy(): string | undefined {
    const copy = this.saved.state.heading?.worktree ? this.record?.copy : undefined;
    return copy && existsSync(unlandedMarker(copy)) && existsSync(`${copy}/tree`) ? copy : undefined;
  }

  get cost(): number {
    const unsaved = (this.live() ?? this.unsaved)?.usage.cost.total ?? 0;
    return this.saved.state.turns.reduce((sum, turn) => sum + turn.cost, unsaved);
  }

  /** The record is right in memory even if this throws. */
  describe(record: ChildRecord): void {
    this.#record = record;
    writeRecord(this.saved.folder, record);
  }

  /** Look before reading the journal: a child found dead has then written all that it ever will. */
  look(): void {
    const { owner } = this.saved.state.open ?? {};
    this.unread = this.isPane ? this.folder.unread() : [];
    if (this.turn) this.liveness = "alive";
    else if (this.isPane) this.liveness = this.folder.liveness();
    // Another Pi on this session may be running it.
    else this.liveness = owner && owner.pid !== process.pid ? livenessOf(owner) : "dead";
  }

  /** Gives a turn that nobody is left to finish its one completion. */
  recordInterruption(master: Master): void {
    const { open, heading } = this.saved.state;
    const [name] = this.unread;
    const letter = name === undefined ? undefined : this.folder.letter(name);
    const lost = open ? heading : (letter?.heading ?? heading);
    const exit = this.isPane ? (this.saved.exitCause ?? "The pane is gone.") : "its master's Pi ended first.";
    const { status, cause } = this.verdict ?? { status: "failed", cause: `Interrupted: ${exit}` };
    if (lost) {
      const by = letter?.by === "master" ? "master" : (open?.by ?? letter?.by ?? "master");
      const journal = new TurnJournal(this.saved.folder, open?.turnId ?? String(name), by);
      // What is staged proves no completion, but it is worth having.
      const facts = open
        ? { ...open.report, finalText: stagedText(this.saved.folder) }
        : emptyReport(lost.model, status);
      const report = endedReport(facts, status, cause + unreadSentence(this.unread.length));
      const keptIn = this.unlandedCopy;
      const hasLanded = lost.worktree && readAddendum(turnFolder(siteOf(master), journal.turnId)).length > 0;
      if (hasLanded) report.landing = { applied: true };
      else if (keptIn) report.landing = { applied: false, keptIn: `${keptIn}/tree`, why: "its turn did not succeed" };
      else if (report.lastCommand) report.unmeasured = "changes made by commands, because it was cut off";
      journal.complete(lost, report, master.agentDir);
    }
    this.verdict = undefined;
    for (const each of this.unread.splice(0)) this.folder.removeLetter(each);
    rmSync(this.folder.launchFile, { force: true });
  }

  /** The turn under way, if there is one. */
  live(): LaneResult | undefined {
    if (this.turn) return this.turn.view();
    if (!this.isBusy) return undefined;
    const { open, heading: latest } = this.saved.state;
    const heading = open ? latest : (this.folder.letter(`${this.unread[0]}`)?.heading ?? latest);
    const queued = { ...emptyReport(`${heading?.model}`, "queued"), doing: "waiting for its pane" };
    return heading && this.present(laneResult(heading, this.saved.progress() ?? queued));
  }

  /** The same, with what a pane has said so far. */
  liveWithText(): LaneResult | undefined {
    const live = this.live();
    return live && !this.turn && this.saved.state.open ? { ...live, finalText: stagedText(this.saved.folder) } : live;
  }

  /** A finished turn, by default the latest. */
  resultOf(turnId?: string): LaneResult | undefined {
    if (turnId === undefined && this.unsaved) return this.present(this.unsaved);
    const id = turnId ?? this.saved.lastTurn?.turnId;
    const result = id === undefined ? undefined : this.saved.resultOf(id);
    return result && this.present(result);
  }

  /** Adds what is so of the child now, and was not at the turn: the way to go on with it, and the way to its pane. */
  present({ attachCommand: _, ...result }: LaneResult): LaneResult {
    const { handle } = this;
    const attachCommand = this.isPane && this.liveness !== "dead" ? this.record?.attachCommand : undefined;
    const paneField = result.status === "timed_out" ? "resume" : "continueFrom";
    const isOver = result.status !== "queued" && result.status !== "running";
    const field = this.isPane ? isOver && paneField : this.offer?.field;
    return {
      ...result,
      handle,
      ...(attachCommand && { attachCommand }),
      ...(field === "resume" && { resumeHandle: handle }),
      ...(field === "continueFrom" && { continuationHandle: handle }),
    };
  }

  row(): ChildRow {
    const { heading, turns, question } = this.saved.state;
    const live = this.live();
    const last = this.unsaved ?? turns.at(-1);
    const asks = live?.needsInput ? live.doing : this.liveness === "alive" ? question : undefined;
    const paneState = this.liveness === "alive" ? "idle" : "closed";
    // Version 0.1.0 kept a turn's status only in the journal.
    const atRest = this.isPane ? paneState : (last?.status ?? this.resultOf()?.status ?? "closed");
    // A pane may have taken its first letter since the last look, and then there is no live turn to show yet.
    const status = live?.status ?? (this.isBusy ? "queued" : atRest);
    const doing = asks ?? live?.doing;
    return {
      id: live?.id ?? this.id,
      handle: this.handle,
      runtime: (live ?? heading ?? this.record)?.runtime ?? "process",
      state: this.liveness === "unknown" ? "unknown" : asks === undefined ? status : "needs input",
      isDoubtful: !live && Boolean(turns.at(-1)?.isDoubtful),
      ...(doing && { doing }),
      durationMs: (live ?? last)?.durationMs ?? 0,
      cost: this.cost,
    };
  }
}
