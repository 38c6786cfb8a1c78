import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { newId } from "../../contract/ids.ts";
import { LANE_SUMMARY } from "../../contract/limits.ts";
import { isShell } from "../../contract/profiles.ts";
import type { LaneHeading, TurnReport } from "../../contract/result.ts";
import type { Stamp } from "../../processes/liveness.js";
import { attempt } from "../../processes/timing.ts";
import { headBytes, messageOf } from "../../text/plain.ts";
import type { ChildEvent } from "../../turn/child.ts";
import { saveAnswer } from "../answer-file.ts";
import { appendRecord } from "./append.js";
import { clearStaging, outputFile, saveOutput, stage } from "./output.ts";
import { type Completion, JOURNAL_FILE, JOURNAL_VERSION, type JournalRecord, type Starter } from "./records.ts";

type Body<Record = JournalRecord> = Record extends unknown
  ? Omit<Record, "version" | "eventId" | "turnId" | "ts">
  : never;

/** Writes one turn into a child's journal. Only the completion may throw: progress is not worth failing a turn for. */
export class TurnJournal {
  readonly turnId: string;
  by: Starter;
  readonly #folder: string;
  #filesNoted = 0;
  #commandsNoted: TurnReport["commands"];

  constructor(folder: string, turnId: string, by: Starter) {
    this.#folder = folder;
    this.turnId = turnId;
    this.by = by;
  }

  /** False if the journal does not show the turn. */
  start(heading: LaneHeading, owner?: Stamp): boolean {
    attempt(() => {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      clearStaging(this.#folder);
    });
    return this.#note({ type: "turn_started", by: this.by, heading, ...(owner && { owner }) });
  }

  /** Keeps what a report would need if this turn's process were killed. */
  see(event: ChildEvent, progress: () => TurnReport): void {
    if (event.type === "reply" && event.text !== "") attempt(() => stage(this.#folder, progress().finalText));
    if (event.type !== "usage" && event.type !== "tool_start" && event.type !== "tool_end") return;
    const { activity, filesTouched, usageByModel, lastCommand, commands } = progress();
    if (event.type === "usage") this.#note({ type: "tool_activity", usageByModel });
    if (event.type === "tool_start") {
      const command = isShell(event.name) ? lastCommand : undefined;
      this.#note({ type: "tool_activity", activity: String(activity.at(-1)), ...(command && { command }) });
    }
    if (commands && commands !== this.#commandsNoted) this.#note({ type: "tool_activity", commands });
    this.#commandsNoted = commands;
    for (const file of filesTouched.slice(this.#filesNoted)) this.#note({ type: "tool_activity", file });
    this.#filesNoted = filesTouched.length;
  }

  noteWait(waiting: string): void {
    this.#note({ type: "tool_activity", waiting });
  }

  noteTaken(): void {
    this.#note({ type: "taken" });
  }

  /** The master has steered this turn, so it expects the result even if a person began it. */
  adopt(): void {
    if (this.by === "master") return;
    this.by = "master";
    this.#note({ type: "tool_activity", by: this.by });
  }

  waitForPerson(question: string | undefined): void {
    this.#note({ type: "needs_input", ...(question !== undefined && { question }) });
  }

  /** The saved answer comes first, so a record never points at nothing. Throws if the record cannot be written. */
  complete(heading: LaneHeading, report: TurnReport, agentDir: string): void {
    const eventId = newId();
    let saved: Pick<Completion, "report" | "output" | "outputError" | "artifactPath">;
    try {
      saved = { output: saveOutput(this.#folder, eventId, report.finalText), report: { ...report, finalText: "" } };
    } catch (error) {
      saved = {
        outputError: messageOf(error),
        report: { ...report, finalText: headBytes(report.finalText, LANE_SUMMARY.bytes) },
      };
      try {
        saved.artifactPath = saveAnswer(agentDir, report.finalText);
      } catch {
        // The child's session still holds the whole answer.
      }
    }
    try {
      this.#append({ type: "completion", by: this.by, heading, ...saved }, eventId);
    } catch (error) {
      // It will be tried again, and nothing points at these.
      for (const file of [outputFile(this.#folder, eventId), saved.artifactPath]) attempt(() => file && rmSync(file));
      throw error;
    }
  }

  #append(body: Body, eventId: string): void {
    appendRecord(join(this.#folder, JOURNAL_FILE), {
      version: JOURNAL_VERSION,
      eventId,
      turnId: this.turnId,
      ts: Date.now(),
      ...body,
    });
  }

  #note(body: Body): boolean {
    try {
      this.#append(body, newId());
      return true;
    } catch {
      return false;
    }
  }
}
