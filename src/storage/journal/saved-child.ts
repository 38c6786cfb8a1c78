import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { laneResult } from "../../contract/lane-result.ts";
import { isShell } from "../../contract/profiles.ts";
import type { LaneResult, TurnReport } from "../../contract/result.ts";
import { sumUsage } from "../../contract/usage.ts";
import { messageOf, oneLine } from "../../text/plain.ts";
import { ACTIVITY_KEPT, emptyReport } from "../../turn/fold.ts";
import type { ChildState } from "../state-file.ts";
import { readSnapshot, snapshotFile } from "./output.ts";
import { readJournal } from "./read.ts";
import { type Completion, JOURNAL_FILE, type JournalRecord } from "./records.ts";

export interface News {
  completions: Completion[];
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

  /** Moves the cursor over whatever is new. */
  catchUp(): News {
    const news: News = { completions: [], badLines: 0 };
    const size = statSync(this.journal, { throwIfNoEntry: false })?.size ?? 0;
    if (size === this.#sizeRead || size === 0) return news;
    // The file was cut short. Reading it again repeats nothing, because its turns are known by id.
    if (size < this.state.cursor) this.state.cursor = 0;
    const known = new Set(this.state.turns.map(({ turnId }) => turnId));
    this.state.cursor = readJournal(this.journal, this.state.cursor, size, (record, start, end) => {
      if (!record) news.badLines++;
      else if (record.type !== "completion") this.#fold(record, known);
      else if (!known.has(record.turnId)) {
        const { turnId, heading, report } = record;
        const cost = sumUsage(Object.values(report.usageByModel)).cost.total;
        known.add(turnId);
        this.state.turns.push({ turnId, start, end, cost, durationMs: report.durationMs });
        this.state.heading = heading;
        delete this.state.open;
        news.completions.push(record);
      }
    });
    this.#sizeRead = size;
    return news;
  }

  /** The open turn so far. */
  progress(): TurnReport | undefined {
    const { open, question } = this.state;
    const doing = question ?? open?.report.activity.at(-1) ?? "working";
    return open && { ...open.report, doing, durationMs: Math.max(0, Date.now() - open.ts) };
  }

  /** A finished turn, with its saved answer. What cannot be read back is reported, never guessed. */
  resultOf(turnId: string): LaneResult | undefined {
    const place = this.state.turns.find((turn) => turn.turnId === turnId);
    let record: JournalRecord | undefined;
    try {
      if (place)
        readJournal(this.journal, place.start, place.end, (line) => {
          if (line?.turnId === turnId) record = line;
        });
      if (record?.type !== "completion") throw new Error(`${this.journal} no longer holds its record`);
      const { heading, report, output, outputError, artifactPath, eventId } = record;
      if (!output) {
        const notes = [
          ...heading.notes,
          `No snapshot was saved (${outputError}), so this may be only the start of the answer.`,
        ];
        return { ...laneResult({ ...heading, notes }, report), ...(artifactPath && { artifactPath }) };
      }
      const finalText = readSnapshot(this.folder, eventId, output);
      return { ...laneResult(heading, { ...report, finalText }), artifactPath: snapshotFile(this.folder, eventId) };
    } catch (error) {
      const { heading = this.state.heading, report } = record?.type === "completion" ? record : {};
      const errorMessage = oneLine(
        `Its saved answer cannot be read: ${messageOf(error)}. Its session still has it.`,
        600,
      );
      return (
        heading &&
        laneResult(heading, { ...(report ?? emptyReport(heading.model, "failed")), status: "failed", errorMessage })
      );
    }
  }

  #fold(record: Exclude<JournalRecord, Completion>, known: Set<string>): void {
    const { open } = this.state;
    if (record.type === "turn_started" && !known.has(record.turnId)) {
      const { turnId, by, ts, heading } = record;
      this.state.heading = heading;
      this.state.open = { turnId, by, ts, report: emptyReport(heading.model, "running") };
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
    if (record.activity === undefined) return;
    report.toolCalls++;
    const [tool = "", ...command] = record.activity.split(" ");
    if (isShell(tool)) report.lastCommand = command.join(" ");
    if (report.activity.push(record.activity) > ACTIVITY_KEPT) report.activity.shift();
  }
}
