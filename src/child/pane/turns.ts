import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { addSpending, type Spending } from "../../contract/usage.ts";
import { unlessAborted } from "../../processes/timing.ts";
import { TurnJournal } from "../../storage/journal/turn-journal.ts";
import type { Letter } from "../../storage/pane-folder.ts";
import { oneLine } from "../../text/plain.ts";
import { type Pane, PaneTurn, type Start } from "./turn.ts";

/** Makes a turn of each run in a pane, whoever starts it, so that deadlines and answers outlive the master. */
export class PaneTurns {
  /** The turn in which the model is at work. */
  current: PaneTurn | undefined;
  /** Settles when every turn so far is in the journal. */
  recorded = Promise.resolve();
  readonly #pane: Pane;
  #unrecorded = 0;
  #isReading = false;
  #hasPersonTyped = false;
  /** Spent between turns, as on a compaction. It is booked with the next turn. */
  #idleSpending: Spending = {};

  constructor(pi: ExtensionAPI, pane: Pane) {
    const { child, folder, brief, life } = pane;
    const questions = new TurnJournal(folder.path, "", "person");
    this.#pane = pane;
    child.subscribe((event) => {
      if (event.type === "usage" && !this.current)
        this.#idleSpending = addSpending(this.#idleSpending, event.model ?? brief.heading.model, event.usage);
    });
    pi.on("input", ({ source, text }) => {
      this.#hasPersonTyped = source === "interactive" && !this.current;
      if (source === "interactive") this.current?.notePerson(text);
    });
    pi.on("agent_start", () => {
      if (!this.current) this.#beginInPane();
    });
    // This is the first moment at which the turn's user entry is stored, and the last before a tool can run.
    pi.on("context", async (_, { signal = life }) => {
      if (this.current) await unlessAborted(signal, this.current.enter()).catch(() => {});
    });
    pi.on("ui_prompt_start", ({ title, kind }) => questions.waitForPerson(oneLine(title ?? kind)));
    pi.on("ui_prompt_end", () => questions.waitForPerson(undefined));
  }

  get isIdle(): boolean {
    return this.#unrecorded === 0 && this.#pane.folder.unread().length === 0;
  }

  /** Each letter steers the turn under way, or starts the next. */
  async readInbox(): Promise<void> {
    const { folder, life } = this.#pane;
    if (this.#isReading) return;
    this.#isReading = true;
    try {
      while (!life.aborted) {
        const name = folder.unread().find((each) => each !== this.current?.letter);
        if (name === undefined) return;
        const letter = folder.letter(name);
        if (!letter || this.current?.steer(letter)) folder.removeLetter(name);
        else await this.#beginWhenFree(name, letter);
      }
    } finally {
      this.#isReading = false;
    }
  }

  /** May start nothing, if a person gets there first or the letter's own turn has just ended. */
  async #beginWhenFree(name: string, { by, heading, task }: Letter): Promise<void> {
    const { session, folder, life } = this.#pane;
    await this.recorded;
    await session.waitForIdle();
    const isFree = this.#unrecorded === 0 && session.isIdle && !life.aborted;
    if (isFree && folder.letter(name)) this.#begin({ by, heading, letter: { name, task } });
  }

  #beginInPane(): void {
    const { timeoutSeconds: _, ...heading } = this.#pane.brief.heading;
    const askedByPerson = this.#hasPersonTyped;
    const notes = askedByPerson ? [] : ["An extension in the pane started this turn."];
    this.#hasPersonTyped = false;
    this.#begin({ by: "person", heading: { ...heading, goal: "", notes, askedByPerson } });
  }

  #begin(start: Pick<Start, "by" | "heading" | "letter">): void {
    const turn = new PaneTurn(this.#pane, { ...start, spent: this.#idleSpending, earlier: this.recorded });
    this.#idleSpending = {};
    this.current = turn;
    this.#unrecorded++;
    void turn.answered.then(() => {
      this.current = undefined;
    });
    this.recorded = turn.recorded.finally(() => this.#unrecorded--);
  }
}
