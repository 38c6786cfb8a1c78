import { writeSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { type AgentSession, type ExtensionUIContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { newId } from "../../contract/ids.ts";
import type { LaneHeading, TurnReport } from "../../contract/result.ts";
import type { Spending } from "../../contract/usage.ts";
import { attempt } from "../../processes/timing.ts";
import type { Starter } from "../../storage/journal/records.ts";
import { TurnJournal } from "../../storage/journal/turn-journal.ts";
import type { Letter, PaneFolder } from "../../storage/pane-folder.ts";
import { messageOf, oneLine } from "../../text/plain.ts";
import type { Child, ChildEvent } from "../../turn/child.ts";
import { runTurn, type Turn, TurnFailure } from "../../turn/run-turn.ts";
import type { Sightings } from "../../work/sightings.ts";
import type { PaneBrief } from "./brief.ts";
import type { PaneSpending } from "./spending.ts";
import { PaneWork } from "./work.ts";

/** What the turns of one pane share. */
export interface Pane {
  session: AgentSession;
  ui: ExtensionUIContext;
  child: Child;
  folder: PaneFolder;
  brief: PaneBrief;
  spending: PaneSpending;
  sightings: Sightings;
  /** Fires when the pane is closed or reloaded. */
  life: AbortSignal;
}

export interface Start {
  by: Starter;
  heading: LaneHeading;
  /** The letter's name and text. Absent for a turn that was started in the pane. */
  letter?: { name: string; task: string };
  /** Usage from before the turn that no report has carried. */
  spent: Spending;
  /** Settles when the turn before this one has been recorded. */
  earlier: Promise<void>;
}

const SAVING_SECONDS = 60;

/** One turn in a pane, from its first message to its record in the journal. */
export class PaneTurn {
  readonly work: PaneWork;
  /** The letter stays in the inbox until the journal shows the turn, so that a crash in between is noticed. */
  letter: string | undefined;
  /** Settles when the model has stopped. */
  readonly answered: Promise<unknown>;
  /** Settles when the turn has been measured and is in the journal. */
  readonly recorded: Promise<void>;
  readonly #pane: Pane;
  readonly #heading: LaneHeading;
  readonly #earlier: Promise<void>;
  readonly #turn: Turn;
  readonly #stop = new AbortController();
  readonly #signal: AbortSignal;
  readonly #entriesBefore: number;
  #by: Starter;
  #journal: TurnJournal | undefined;
  #entered: Promise<void> | undefined;
  #waitingFor: string | undefined;

  constructor(pane: Pane, { by, heading, letter, spent, earlier }: Start) {
    const { model, tools, timeoutSeconds, wantsJson } = heading;
    this.letter = letter?.name;
    this.#pane = pane;
    this.#by = by;
    this.#heading = heading;
    this.#earlier = earlier;
    this.#signal = AbortSignal.any([pane.life, this.#stop.signal]);
    this.#entriesBefore = pane.session.sessionManager.getEntries().length;
    this.work = new PaneWork(pane.brief, timeoutSeconds, (what) => this.#noteWait(what));
    const capAt = pane.spending.capAt.bind(pane.spending);
    const plan = { task: letter?.task, model, tools, timeoutSeconds, wantsJson, attended: true, spent, capAt };
    this.#turn = runTurn(pane.child, plan, this.#signal, (event) => this.#see(event));
    this.answered = this.#turn.done;
    this.recorded = this.#turn.done.then((report) => this.#record(report));
  }

  /** False when the turn is too far gone. A master that writes expects the result, and hears of a person who does. */
  steer({ by, heading, task }: Letter): boolean {
    if (!this.#turn.steer(task)) return false;
    if (by === "person") this.notePerson(heading.goal);
    else {
      this.#by = by;
      this.#journal?.adopt();
    }
    return true;
  }

  notePerson(text: string): void {
    this.#heading.notes.push(`A person also wrote to it: "${oneLine(text)}".`);
  }

  /** Settles when the turn may go on to the model, or has been stopped. */
  enter(): Promise<void> {
    this.#entered ??= this.#enter().catch((error: unknown) => this.#stop.abort(new TurnFailure(messageOf(error))));
    return this.#entered;
  }

  async #enter(): Promise<void> {
    const { session, spending, sightings } = this.#pane;
    await this.#earlier;
    const { turnId } = this.#openJournal();
    const cap = spending.capAt(0);
    if (cap && cap.share >= 1) throw new Error(`Children have reached ${cap.name}.`);
    const { told, notes } = await this.work.open(turnId, sightings, this.#signal);
    const missing = this.#heading.tools.filter((name) => !session.getToolDefinition(name));
    this.#noteWait(undefined);
    this.#heading.notes.push(...notes);
    if (missing.length > 0)
      this.#heading.notes.push(`It ran without ${missing.join(", ")}: its pane has no such tool.`);
    if (told?.conflicts) this.#turn.steer(told.conflicts);
  }

  #see(event: ChildEvent): void {
    if (event.type === "told") this.#heading.goal ||= oneLine(event.text, 1000);
    this.#journal?.see(event, this.#turn.progress);
  }

  #noteWait(what: string | undefined): void {
    if (what === this.#waitingFor) return;
    this.#waitingFor = what;
    this.#journal?.noteWait(what ? `waiting for ${what}` : "");
    attempt(() => this.#pane.ui.setStatus("dede", what && `Waiting for ${what}`));
  }

  #openJournal(): TurnJournal {
    if (this.#journal) return this.#journal;
    const { session, folder } = this.#pane;
    const added = session.sessionManager.getEntries().slice(this.#entriesBefore);
    const first = added.find((entry) => entry.type === "message" && entry.message.role === "user");
    this.#journal = new TurnJournal(folder.path, first?.id ?? newId(), this.#by);
    if (this.#journal.start(this.#heading)) this.#removeLetter();
    return this.#journal;
  }

  #removeLetter(): void {
    attempt(() => this.letter && this.#pane.folder.removeLetter(this.letter));
    this.letter = undefined;
  }

  async #record(report: TurnReport): Promise<void> {
    await this.#earlier;
    const journal = this.#openJournal();
    if (this.#waitingFor) this.#heading.notes.push(`It was still waiting for ${this.#waitingFor}.`);
    if (!this.work.workplace) this.#stop.abort("The turn is over.");
    await this.#entered;
    const measured = await this.work.close(report);
    this.#noteWait(undefined);
    // Pi itself would say only that the turn was aborted.
    if (report.status === "failed" || report.status === "timed_out")
      attempt(() => this.#pane.ui.notify(`${report.errorMessage}`, "warning"));
    await this.#save(journal, measured);
  }

  /** Waits out a disk that is full for a moment. */
  async #save(journal: TurnJournal, report: TurnReport): Promise<void> {
    for (let seconds = 0; ; seconds++) {
      try {
        journal.complete(this.#heading, report, getAgentDir());
        this.#removeLetter();
        return this.#noteWait(undefined);
      } catch (error) {
        if (seconds === SAVING_SECONDS || this.#pane.life.aborted) {
          // With no completion the master would wait for ever. It does notice a pane that has gone.
          writeSync(2, `Its answer could not be saved: ${messageOf(error)}\n`);
          process.exit(1);
        }
        this.#noteWait("room to save its answer");
        await pause(1000);
      }
    }
  }
}
