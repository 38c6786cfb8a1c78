import { type AgentSession, type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";
import { newId } from "../../contract/ids.ts";
import type { LaneHeading, TurnReport } from "../../contract/result.ts";
import { addSpending, type Spending } from "../../contract/usage.ts";
import { attempt, unlessAborted } from "../../processes/timing.ts";
import { watchFolder } from "../../processes/watch.ts";
import type { Starter } from "../../storage/journal/records.ts";
import { TurnJournal } from "../../storage/journal/turn-journal.ts";
import type { Letter, PaneFolder } from "../../storage/pane-folder.ts";
import { formatCost } from "../../text/figures.ts";
import { messageOf, oneLine } from "../../text/plain.ts";
import type { ChildEvent } from "../../turn/child.ts";
import { type Cap, runTurn, type Turn, TurnFailure } from "../../turn/run-turn.ts";
import { Sightings } from "../../work/sightings.ts";
import type { Workplace } from "../../work/workplace.ts";
import { SessionChild } from "../session-child.ts";
import type { PaneBrief } from "./brief.ts";
import { PaneWork } from "./work.ts";

interface Current {
  turn: Turn;
  work: PaneWork;
  by: Starter;
  heading: LaneHeading;
  stop: AbortController;
  /** How many entries the session had before this turn. */
  entries: number;
  /** It stays in the inbox until the journal shows the turn, so that a crash in between is noticed. */
  letter?: string | undefined;
  journal?: TurnJournal;
  /** Settles when the turn before it has been recorded. */
  earlier: Promise<void>;
  /** Settles when it may go on to the model. */
  entered?: Promise<void>;
  waitingFor?: string | undefined;
}

/** Runs and records each turn inside a pane, whoever starts it, so that deadlines and answers outlive the master. */
export class PaneTurns {
  readonly #session: AgentSession;
  readonly #folder: PaneFolder;
  readonly #brief: PaneBrief;
  readonly #child = new SessionChild();
  readonly #life = new AbortController();
  #current: Current | undefined;
  /** Settles when every finished turn has been measured and is in the journal. */
  #recorded: Promise<void> = Promise.resolve();
  #unrecorded = 0;
  readonly #sightings: Sightings;
  #allowance: number | undefined;
  #isReading = false;
  /** Spent between turns, as on a compaction. It is booked with the next turn. */
  #idleSpending: Spending = {};

  constructor(pi: ExtensionAPI, session: AgentSession, folder: PaneFolder, brief: PaneBrief) {
    const { timeoutSeconds: _, ...heading } = brief.heading;
    this.#session = session;
    this.#folder = folder;
    this.#brief = brief;
    this.#sightings = new Sightings(brief.site.cwd, Date.now());
    this.#life.signal.addEventListener("abort", this.#child.attach(session));
    this.#child.subscribe((event) => {
      if (event.type === "usage" && !this.#current)
        this.#idleSpending = addSpending(this.#idleSpending, event.model ?? heading.model, event.usage);
    });
    pi.on("agent_start", () => {
      if (!this.#current) this.#begin("person", { ...heading, goal: "", notes: [], askedByPerson: true });
    });
    pi.on("input", ({ source, text }) => {
      if (source === "interactive")
        this.#current?.heading.notes.push(`A person also wrote to it in the pane: "${oneLine(text)}".`);
    });
    // This is the first moment at which the turn's user entry is stored, and the last before a tool can run.
    pi.on("context", async (_, { signal = this.#life.signal }) => {
      const current = this.#current;
      if (!current) return;
      current.entered ??= this.#enter(current);
      await unlessAborted(signal, current.entered).catch(() => {});
    });
    pi.on("ui_prompt_start", ({ title, kind }) => this.#waitForPerson(oneLine(title ?? kind)));
    pi.on("ui_prompt_end", () => this.#waitForPerson(undefined));
  }

  get workplace(): Workplace | undefined {
    return this.#current?.work.workplace;
  }

  get isIdle(): boolean {
    return this.#unrecorded === 0 && this.#folder.unread().length === 0;
  }

  watchInbox(): void {
    watchFolder(this.#folder.inbox, this.#life.signal, () => this.#readInbox());
    attempt(() => this.#readInbox());
  }

  async close(): Promise<void> {
    this.#life.abort("The pane was closed.");
    await this.#recorded;
  }

  async #readInbox(): Promise<void> {
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      for (let name = this.#nextLetter(); name && !this.#life.signal.aborted; name = this.#nextLetter()) {
        const letter = this.#folder.letter(name);
        this.#allowance = letter?.allowance;
        if (!letter || this.#steer(letter)) this.#folder.removeLetter(name);
        else await this.#startFrom(name, letter);
      }
    } finally {
      this.#isReading = false;
    }
  }

  /** A master that writes expects the result, and hears of a person who does. */
  #steer({ by, heading, task }: Letter): boolean {
    const current = this.#current;
    if (!current?.turn.steer(task)) return false;
    if (by === "master") current.by = by;
    else current.heading.notes.push(`A person also wrote to it: "${oneLine(heading.goal)}".`);
    if (by === "master") current.journal?.adopt();
    return true;
  }

  #nextLetter(): string | undefined {
    return this.#folder.unread().find((name) => name !== this.#current?.letter);
  }

  /** May start nothing, if a person gets there first or the letter's own turn has just ended. */
  async #startFrom(name: string, { by, heading, task }: Letter): Promise<void> {
    await this.#recorded;
    await this.#session.waitForIdle();
    const isFree = this.#unrecorded === 0 && this.#session.isIdle && !this.#life.signal.aborted;
    if (isFree && this.#folder.letter(name)) this.#begin(by, heading, { letter: name, task });
  }

  #capAt(cost: number): Cap | undefined {
    const allowance = this.#allowance;
    return allowance === undefined
      ? undefined
      : { share: cost / allowance, name: `its cost limit of ${formatCost(allowance)}` };
  }

  #begin(by: Starter, heading: LaneHeading, { letter, task }: { letter?: string; task?: string } = {}): void {
    const { model, tools, timeoutSeconds } = heading;
    const see = (event: ChildEvent): void => {
      if (event.type === "told") heading.goal ||= oneLine(event.text, 1000);
      current.journal?.see(event, turn.progress);
    };
    const work = new PaneWork(this.#brief, timeoutSeconds, (what) => this.#noteWait(current, what));
    const stop = new AbortController();
    const entries = this.#session.sessionManager.getEntries().length;
    const plan = {
      task,
      model,
      tools,
      timeoutSeconds,
      attended: true,
      spent: this.#idleSpending,
      capAt: (cost: number) => this.#capAt(cost),
    };
    const turn = runTurn(this.#child, plan, AbortSignal.any([this.#life.signal, stop.signal]), see);
    const earlier = this.#recorded;
    const current: Current = { turn, work, by, heading, stop, entries, letter, earlier };
    this.#idleSpending = {};
    this.#current = current;
    this.#unrecorded++;
    this.#recorded = turn.done.then(async (report) => {
      if (this.#current === current) this.#current = undefined;
      await earlier;
      await this.#record(current, report);
      this.#unrecorded--;
    });
  }

  async #enter(current: Current): Promise<void> {
    const { work, heading, stop, turn } = current;
    await current.earlier;
    const { turnId } = this.#journalOf(current);
    try {
      const signal = AbortSignal.any([this.#life.signal, stop.signal]);
      const { told, notes } = await work.open(turnId, this.#sightings, signal);
      current.waitingFor = undefined;
      heading.notes.push(...notes);
      if (told?.conflicts) turn.steer(told.conflicts);
    } catch (error) {
      stop.abort(new TurnFailure(messageOf(error)));
    }
  }

  #noteWait(current: Current, what: string): void {
    if (current.waitingFor !== what) current.journal?.noteWait(`waiting for ${what}`);
    current.waitingFor = what;
  }

  async #record(current: Current, report: TurnReport): Promise<void> {
    const { work, heading, stop, waitingFor } = current;
    const journal = this.#journalOf(current);
    if (waitingFor) heading.notes.push(`It was still waiting for ${waitingFor}.`);
    if (!work.workplace) stop.abort("The turn is over.");
    const measured = await work.close(report);
    try {
      journal.complete(heading, measured, getAgentDir());
    } catch (error) {
      // With no completion the master would wait for ever. It does notice a pane that has gone.
      process.stderr.write(`The answer is in the pane's session, but could not be saved: ${error}\n`, () =>
        process.exit(1),
      );
    }
  }

  #journalOf(current: Current): TurnJournal {
    if (current.journal) return current.journal;
    const { letter } = current;
    const added = this.#session.sessionManager.getEntries().slice(current.entries);
    const first = added.find((entry) => entry.type === "message" && entry.message.role === "user");
    current.journal = new TurnJournal(this.#folder.path, first?.id ?? newId(), current.by);
    current.journal.start(current.heading);
    if (letter) attempt(() => this.#folder.removeLetter(letter));
    return current.journal;
  }

  #waitForPerson(question: string | undefined): void {
    (this.#current?.journal ?? new TurnJournal(this.#folder.path, "", "person")).waitForPerson(question);
  }
}
