import { rmSync } from "node:fs";
import type { ChildRow } from "../contract/child-row.ts";
import { laneResult } from "../contract/lane-result.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Lane } from "../delegation/lane.ts";
import { stagedText } from "../storage/journal/output.ts";
import type { SavedChild } from "../storage/journal/saved-child.ts";
import { TurnJournal } from "../storage/journal/turn-journal.ts";
import { type PaneFile, PaneFolder } from "../storage/pane-folder.ts";
import { oneLine } from "../text/plain.ts";
import { emptyReport } from "../turn/fold.ts";
import { unreadSentence } from "../turn/wording.ts";

/** A background lane or a pane: its journal, and whatever may still write to it. */
export class BackgroundChild {
  readonly saved: SavedChild;
  readonly folder: PaneFolder;
  pane: PaneFile | undefined;
  /** A background lane's turn, while this master runs it. */
  lane: Lane | undefined;
  /** Set while the pane is watched. */
  watch: AbortController | undefined;
  /** As of the last look. A failed probe is not a death. */
  liveness: "alive" | "dead" | "unknown" = "dead";
  #unread: string[] = [];

  constructor(saved: SavedChild) {
    this.saved = saved;
    this.folder = new PaneFolder(saved.folder);
    this.pane = this.folder.read();
  }

  get handle(): string {
    return this.saved.handle;
  }

  get isBusy(): boolean {
    return Boolean(this.lane || this.saved.state.open) || this.#unread.length > 0;
  }

  /** Look before reading the journal: a pane found dead has then written all that it ever will. */
  look(): void {
    this.#unread = this.folder.unread();
    this.liveness = this.lane ? "alive" : this.folder.liveness();
  }

  /** Gives a turn that nobody is left to finish its one completion. */
  recordInterruption(agentDir: string): void {
    const { open, heading = this.pane?.heading } = this.saved.state;
    const [name] = this.#unread;
    const letter = name === undefined ? undefined : this.folder.letter(name);
    const lost = open ? heading : (letter?.heading ?? heading);
    const exit = this.saved.exitCause ?? "The pane is gone.";
    const unread = unreadSentence(this.#unread.length);
    const errorMessage = oneLine(
      this.pane ? `Interrupted: ${exit}${unread}` : "Interrupted: its master's Pi ended first.",
      600,
    );
    if (lost) {
      const { doing: _, ...facts } = open?.report ?? emptyReport(lost.model, "failed");
      const by = letter?.by === "master" ? "master" : (open?.by ?? letter?.by ?? "master");
      const journal = new TurnJournal(this.saved.folder, open?.turnId ?? String(name), by);
      // What is staged proves no completion, but it is worth having.
      const finalText = open ? stagedText(this.saved.folder) : "";
      journal.complete(lost, { ...facts, finalText, status: "failed", errorMessage }, agentDir);
    }
    for (const each of this.#unread.splice(0)) this.folder.removeLetter(each);
    rmSync(this.folder.launchFile, { force: true });
  }

  /** The turn under way, if there is one. */
  live(): LaneResult | undefined {
    if (this.lane) return this.lane.view();
    const { heading = this.pane?.heading } = this.saved.state;
    if (!heading || !this.isBusy) return undefined;
    return this.withAttach(laneResult(heading, this.saved.progress() ?? emptyReport(heading.model, "queued")));
  }

  /** The same, with what a pane has said so far. */
  liveWithText(): LaneResult | undefined {
    const live = this.live();
    return live && !this.lane && this.saved.state.open ? { ...live, finalText: stagedText(this.saved.folder) } : live;
  }

  /** The command belongs to the pane that is open now, not to the turn. */
  withAttach({ attachCommand: _, ...result }: LaneResult): LaneResult {
    const attachCommand = this.liveness === "dead" ? undefined : this.pane?.heading.attachCommand;
    return { ...result, ...(attachCommand && { attachCommand }) };
  }

  row(canContinue: boolean): ChildRow {
    const { heading = this.pane?.heading, turns, question } = this.saved.state;
    const live = this.live();
    const idle = (this.pane ? this.liveness === "alive" : canContinue) ? "idle" : "closed";
    const busy = live && (live.status === "queued" ? "queued" : "running");
    const waiting = question !== undefined && this.liveness === "alive" ? "needs input" : undefined;
    const doing = waiting ? question : live?.doing;
    return {
      id: heading?.id ?? this.handle,
      handle: this.handle,
      runtime: heading?.runtime ?? "process",
      state: this.liveness === "unknown" ? "unknown" : (waiting ?? busy ?? idle),
      ...(doing && { doing }),
      durationMs: live?.durationMs ?? turns.at(-1)?.durationMs ?? 0,
      cost: turns.reduce((sum, turn) => sum + turn.cost, live?.usage.cost.total ?? 0),
    };
  }
}
