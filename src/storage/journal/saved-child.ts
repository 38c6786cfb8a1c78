import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { emptyReport, endedReport, isDoubtful, laneResult } from "../../contract/lane-result.ts";
import type { LaneResult, TurnReport } from "../../contract/result.ts";
import { costOf } from "../../contract/usage.ts";
import { messageOf } from "../../text/plain.ts";
import { ACTIVITY_KEPT } from "../../turn/tool-facts.ts";
import type { ChildState } from "../state-file.ts";
import { outputFile, readOutput } from "./output.ts";
import { readJournal } from "./read.ts";
import { type Completion, JOURNAL_FILE, type JournalRecord } from "./records.ts";

export interface News {
  completions: Completion[];
  /** The turns whose caller has had the result. */
  taken: string[];
  badLines: number;
}

/** The master's reading of one child's journal. File order alone decides what has happened. */
export class SavedChild {
  readonly handle: string;
  readonly folder: string;
  readonly journal: string;
  readonly state: ChildState;
  /** Why its process ended, if the journal has said so since its last turn began. */
  exitCause: string | undefined;
  #sizeRead = -1;

  constructor(folder: string, state: ChildState) {
    this.handle = basename(folder);
    this.folder = folder;
    this.journal = join(folder, JOURNAL_FILE);
    this.state = state;
  }

  get lastTurn(): ChildState["turns"][number] | undefined {
    return this.state.turns.at(-1);
  }

  /** Moves the cursor over whatever is new. */
  catchUp(): News {
    const news: News = { completions: [], taken: [], badLines: 0 };
    const size = statSync(this.journal, { throwIfNoEntry: false })?.size ?? 0;
    if (size === this.#sizeRead || size === 0) return news;
    // The file was cut short. Reading it again repeats nothing, because its turns are known by id.
    if (size < this.state.cursor) this.state.cursor = 0;
    const known = new Set(this.state.turns.map(({ turnId }) => turnId));
    this.state.cursor = readJournal(this.journal, this.state.cursor, size, (record, start, end) => {
      if (!record) news.badLines++;
      else if (record.type === "taken") news.taken.push(record.turnId);
      else if (record.type !== "completion") this.#fold(record, known);
      else if (!known.has(record.turnId)) {
        const { turnId, heading, report, ts: endedAt } = record;
        const { status, durationMs, usageByModel } = report;
        const outcome = { status, isDoubtful: isDoubtful(report), cost: costOf(usageByModel), durationMs, endedAt };
        known.add(turnId);
        this.state.turns.push({ turnId, start, end, ...outcome });
        this.state.heading = heading;
        delete this.state.open;
        news.completions.push(record);
      }
    });
    this.#sizeRead = size;
    return news;
  }

  /** For an open turn whose completion the journal could not take. */
  abandonTurn(): void {
    delete this.state.open;
  }

  /** The open turn so far. */
  progress(): TurnReport | undefined {
    const { open, question } = this.state;
    const doing = question ?? open?.report.doing ?? open?.report.activity.at(-1) ?? "working";
    return open && { ...open.report, doing, durationMs: Math.max(0, Date.now() - open.ts) };
  }

  /** Throws if the journal has been changed. */
  completionOf(turnId: string): Completion {
    const place = this.state.turns.find((turn) => turn.turnId === turnId);
    let record: JournalRecord | undefined;
    if (place)
      readJournal(this.journal, place.start, place.end, (line) => {
        if (line?.turnId === turnId) record = line;
      });
    if (record?.type !== "completion") throw new Error(`${this.journal} no longer holds its record`);
    return record;
  }

  /** A finished turn, with its saved answer. What cannot be read back is reported, never guessed. */
  resultOf(turnId: string): LaneResult | undefined {
    let record: Completion | undefined;
    try {
      record = this.completionOf(turnId);
      const { heading, report, output, outputError, artifactPath, eventId } = record;
      if (!output) {
        const notes = [
          ...heading.notes,
          `It was not saved whole (${outputError}), so this may be only the start of the answer.`,
        ];
        return { ...laneResult({ ...heading, notes }, report), ...(artifactPath && { artifactPath }) };
      }
      const finalText = readOutput(this.folder, eventId, output);
      return { ...laneResult(heading, { ...report, finalText }), artifactPath: outputFile(this.folder, eventId) };
    } catch (error) {
      const { heading = this.state.heading, report } = record ?? {};
      const cause = `Its saved answer cannot be read: ${messageOf(error)}. Its session still has it.`;
      return (
        heading && laneResult(heading, endedReport(report ?? emptyReport(heading.model, "failed"), "failed", cause))
      );
    }
  }

  #fold(record: Exclude<JournalRecord, Completion>, known: Set<string>): void {
    const { open } = this.state;
    if (record.type === "turn_started" && !known.has(record.turnId)) {
      const { turnId, by, ts, heading, owner } = record;
      this.state.heading = heading;
      this.state.open = { turnId, by, ts, report: emptyReport(heading.model, "running"), ...(owner && { owner }) };
      this.exitCause = undefined;
    }
    if (record.type === "process_exited") this.exitCause = record.cause;
    if (record.type === "needs_input") Object.assign(this.state, { question: record.question });
    if (record.type !== "tool_activity" || open?.turnId !== record.turnId) return;
    const { report } = open;
    open.by = record.by ?? open.by;
    report.durationMs = Math.max(0, record.ts - open.ts);
    if (record.usageByModel) report.usageByModel = record.usageByModel;
    if (record.file) report.filesTouched.push(record.file);
    if (record.waiting) report.doing = record.waiting;
    else delete report.doing;
    if (record.command) Object.assign(report, { lastCommand: record.command, runningCommand: record.command });
    if (record.commands) {
      report.commands = record.commands;
      delete report.runningCommand;
    }
    if (record.activity === undefined) return;
    report.toolCalls++;
    if (report.activity.push(record.activity) > ACTIVITY_KEPT) report.activity.shift();
  }
}
