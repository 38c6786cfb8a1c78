import { type AgentSession, type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";
import { newId } from "../../contract/ids.ts";
import { canWrite } from "../../contract/profiles.ts";
import type { LaneHeading } from "../../contract/result.ts";
import { addSpending, type Spending } from "../../contract/usage.ts";
import { acquireLock, type Lock } from "../../processes/lock.ts";
import { watchFolder } from "../../processes/watch.ts";
import type { Starter } from "../../storage/journal/records.ts";
import { TurnJournal } from "../../storage/journal/turn-journal.ts";
import type { Letter, PaneFile, PaneFolder } from "../../storage/pane-folder.ts";
import { oneLine } from "../../text/plain.ts";
import type { ChildEvent } from "../../turn/child.ts";
import { runTurn, type Turn } from "../../turn/run-turn.ts";
import { SessionChild } from "../session-child.ts";

interface Current {
  turn: Turn;
  by: Starter;
  heading: LaneHeading;
  /** How many entries the session had before this turn. */
  entries: number;
  /** It stays in the inbox until the journal shows the turn, so that a crash in between is noticed. */
  letter?: string;
  journal?: TurnJournal;
  recorded?: Promise<void>;
}

/** Runs and records each turn inside a pane, whoever starts it, so that deadlines and answers outlive the master. */
export class PaneTurns {
  readonly #session: AgentSession;
  readonly #folder: PaneFolder;
  readonly #pane: PaneFile;
  readonly #child = new SessionChild();
  readonly #life = new AbortController();
  #current: Current | undefined;
  #lease: Promise<Lock | undefined> | undefined;
  #isReading = false;
  /** Spent between turns, as on a compaction. It is booked with the next turn. */
  #idleSpending: Spending = {};

  constructor(pi: ExtensionAPI, session: AgentSession, folder: PaneFolder, pane: PaneFile) {
    this.#session = session;
    this.#folder = folder;
    this.#pane = pane;
    this.#life.signal.addEventListener("abort", this.#child.attach(session));
    this.#child.subscribe((event) => {
      if (event.type === "usage" && !this.#current)
        this.#idleSpending = addSpending(this.#idleSpending, event.model ?? pane.heading.model, event.usage);
    });
    pi.on("agent_start", () => {
      const { timeoutSeconds: _, ...heading } = pane.heading;
      if (!this.#current)
        this.#begin({
          by: "person",
          heading: { ...heading, goal: "", notes: ["A person started this turn in the pane."] },
        });
    });
    pi.on("input", ({ source }) => {
      const heading = source === "interactive" && this.#current?.by === "master" ? this.#current.heading : undefined;
      if (heading) heading.notes = [...new Set([...heading.notes, "A person also wrote to it in the pane."])];
    });
    // This is the first moment at which the turn's user entry is stored, and the last before a tool can run.
    pi.on("context", async (_, { signal }) => {
      if (this.#current) this.#journalOf(this.#current);
      const aborted = Promise.withResolvers<void>();
      const giveUp = (): void => aborted.resolve();
      signal?.addEventListener("abort", giveUp);
      if (!signal?.aborted) await Promise.race([this.#holdLease(), aborted.promise]);
      signal?.removeEventListener("abort", giveUp);
    });
    pi.on("ui_prompt_start", ({ title, kind }) => this.#waitForPerson(oneLine(title ?? kind)));
    pi.on("ui_prompt_end", () => this.#waitForPerson(undefined));
  }

  watchInbox(): void {
    watchFolder(this.#folder.inbox, this.#life.signal, () => void this.#readInbox());
    void this.#readInbox();
  }

  async close(): Promise<void> {
    this.#life.abort("The pane was closed.");
    await this.#current?.recorded;
    this.#releaseLease();
  }

  async #readInbox(): Promise<void> {
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      for (let name = this.#nextLetter(); name && !this.#life.signal.aborted; name = this.#nextLetter()) {
        const letter = this.#folder.letter(name);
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
    else current.heading.notes.push(...heading.notes);
    if (by === "master") current.journal?.adopt();
    return true;
  }

  #nextLetter(): string | undefined {
    return this.#folder.unread().find((name) => name !== this.#current?.letter);
  }

  /** May start nothing, if a person gets there first. The letter then steers their turn. */
  async #startFrom(name: string, { by, heading, task }: Letter): Promise<void> {
    await this.#current?.recorded;
    await this.#session.waitForIdle();
    const lease = this.#holdLease();
    await lease;
    const isFree = !this.#current && this.#session.isIdle && lease === this.#lease && !this.#life.signal.aborted;
    if (isFree) this.#begin({ by, heading, letter: name }, task);
  }

  #begin(start: Pick<Current, "by" | "heading" | "letter">, task?: string): void {
    const { model, timeoutSeconds } = start.heading;
    const see = (event: ChildEvent): void => {
      if (event.type === "told") current.heading.goal ||= oneLine(event.text, 1000);
      current.journal?.see(event, current.turn.progress);
    };
    const entries = this.#session.sessionManager.getEntries().length;
    const plan = { task, model, timeoutSeconds, attended: true, spent: this.#idleSpending };
    const turn = runTurn(this.#child, plan, this.#life.signal, see);
    this.#idleSpending = {};
    const current: Current = { ...start, turn, entries };
    this.#current = current;
    current.recorded = turn.done.then((report) => {
      try {
        this.#journalOf(current).complete(current.heading, report, getAgentDir());
      } catch (error) {
        // With no completion the master would wait for ever. It does notice a pane that has gone.
        process.stderr.write(`The answer is in the pane's session, but could not be saved: ${error}\n`, () =>
          process.exit(1),
        );
      }
      this.#current = undefined;
      this.#releaseLease();
    });
  }

  #journalOf(current: Current): TurnJournal {
    if (current.journal) return current.journal;
    const added = this.#session.sessionManager.getEntries().slice(current.entries);
    const first = added.find((entry) => entry.type === "message" && entry.message.role === "user");
    current.journal = new TurnJournal(this.#folder.path, first?.id ?? newId(), current.by);
    current.journal.start(current.heading);
    if (current.letter) this.#folder.removeLetter(current.letter);
    return current.journal;
  }

  #waitForPerson(question: string | undefined): void {
    (this.#current?.journal ?? new TurnJournal(this.#folder.path, "", "person")).waitForPerson(question);
  }

  #holdLease(): Promise<Lock | undefined> {
    const { identity, heading, lockFolder } = this.#pane;
    this.#lease ??= canWrite(identity.tools)
      ? acquireLock(lockFolder, `pane "${heading.id}" (${heading.handle})`, this.#life.signal).catch(() => undefined)
      : Promise.resolve(undefined);
    return this.#lease;
  }

  #releaseLease(): void {
    void this.#lease?.then((lock) => lock?.release());
    this.#lease = undefined;
  }
}
