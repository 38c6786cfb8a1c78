import { isInside } from "../changes/paths.ts";
import { isGrant } from "../contract/profiles.ts";
import type { TurnReport } from "../contract/result.ts";
import { attempt, within } from "../processes/timing.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import { credit } from "./credit.ts";
import { fileNamed } from "./files.ts";
import { repairTree } from "./repair.ts";
import type { Sightings } from "./sightings.ts";
import { type Site, snapshotsAt } from "./site.ts";
import { HEARTBEAT_MS, Trail, turnFolder } from "./trail.ts";
import { changesOf, listPaths, type Opened, shownPath, type Workplace } from "./workplace.ts";

const OTHERS_LISTED = 20;
/** The wait comes out of the lane's own time. */
const SNAPSHOT_WAIT_SECONDS = 10;

/** One turn of a writer in the person's own tree. Its changes lie between a snapshot before and one after. */
export class SharedTree implements Workplace {
  readonly #site: Site;
  readonly #trail: Trail;
  readonly #writingTools: readonly string[];
  readonly #sightings: Sightings;
  /** Aborted, with the cause, when the turn cannot be measured or need not be. */
  readonly #measuring = new AbortController();
  #firstSnapshot: Promise<void> = Promise.resolve();
  #mayHaveWritten = false;

  constructor(site: Site, turnId: string, writingTools: readonly string[], sightings: Sightings) {
    this.#site = site;
    this.#trail = new Trail(site, turnFolder(site, turnId));
    this.#writingTools = writingTools;
    this.#sightings = sightings;
  }

  async open(signal: AbortSignal): Promise<Opened> {
    const notes = await repairTree(this.#site);
    signal.throwIfAborted();
    // It is taken while the model writes its first reply.
    this.#firstSnapshot = this.#begin().catch((error: unknown) => this.#measuring.abort(error));
    return { notes };
  }

  async check(call: ToolCall): Promise<string | undefined> {
    if (this.#mayWrite(call) && !(await within(SNAPSHOT_WAIT_SECONDS * 1000, this.#firstSnapshot)))
      this.#measuring.abort(`a snapshot held it up for ${SNAPSHOT_WAIT_SECONDS} seconds`);
    const refusal = this.#sightings.refusal(call);
    if (refusal) return refusal;
    this.#sightings.begin(call);
    this.#note(call, "start");
  }

  ran(call: ToolCall & { isError: boolean }): void {
    this.#sightings.end(call.id, call.isError);
    this.#note(call, "end");
  }

  async close(report: TurnReport): Promise<TurnReport> {
    try {
      return { ...report, ...(this.#mayHaveWritten ? await this.#measure(report) : changesOf(this.#site, [], [])) };
    } catch (error) {
      return { ...report, unmeasured: `changes made by commands, because ${oneLine(messageOf(error), 200)}` };
    } finally {
      this.#measuring.abort("its turn is over");
      attempt(() => this.#trail.remove());
    }
  }

  async #begin(): Promise<void> {
    const { signal } = this.#measuring;
    const snapshots = await snapshotsAt(this.#site);
    const startedAt = Date.now();
    const { tree } = await snapshots.take(signal);
    signal.throwIfAborted();
    this.#trail.begin(tree, startedAt);
    const heartbeat = setInterval(() => attempt(() => this.#trail.beat()), HEARTBEAT_MS).unref();
    signal.addEventListener("abort", () => clearInterval(heartbeat));
  }

  /** Few tools of extensions say whether they write. */
  #mayWrite({ name }: ToolCall): boolean {
    return this.#writingTools.includes(name) || isGrant(name);
  }

  #note(call: ToolCall, moment: "start" | "end"): void {
    if (!this.#mayWrite(call)) return;
    this.#mayHaveWritten = true;
    try {
      if (!this.#measuring.signal.aborted) this.#trail.note("child", call, moment);
    } catch (error) {
      this.#measuring.abort(error);
    }
  }

  async #measure(report: TurnReport): Promise<Partial<TurnReport>> {
    const site = this.#site;
    this.#measuring.signal.throwIfAborted();
    const { files, spans, unseen, leftOut } = await credit(this.#trail);
    const byOthers = spans[0]?.except ?? [];
    const { changes, filesTouched } = changesOf(site, files, spans);
    const shown = (paths: string[]): string[] => paths.map((path) => shownPath(site, path));
    const edited = report.filesTouched.map((path) => fileNamed(path, site.cwd));
    const outside = edited.filter((file) => !isInside(site.tree, file));
    const unmeasured = listPaths(site, [...new Set([...unseen, ...outside, ...leftOut])], 160);
    return {
      filesTouched: [...filesTouched, ...shown(unseen), ...outside],
      changes: { ...changes, ...(byOthers.length > 0 && { byOthers: shown(byOthers.slice(0, OTHERS_LISTED)) }) },
      ...(unmeasured && { unmeasured: `${unmeasured}, which a snapshot does not hold` }),
    };
  }
}
