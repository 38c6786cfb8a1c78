import { dirname, join } from "node:path";
import { within } from "../changes/paths.ts";
import { Worktree } from "../changes/worktree.ts";
import type { Landing, Span, TurnReport } from "../contract/result.ts";
import { attempt, unlessAborted } from "../processes/timing.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { draftAddendum } from "./addendum.ts";
import { CopyNotes } from "./copy-notes.ts";
import { CopyPaths } from "./copy-paths.ts";
import { holdsNews, writtenBy } from "./hand-written.ts";
import { repairTree } from "./repair.ts";
import { type Site, snapshotsAt } from "./site.ts";
import { turnFolder } from "./trail.ts";
import { changesOf, listPaths, type Opened, type Workplace } from "./workplace.ts";

export interface CopyOptions {
  /** Runs `work` while holding the writer lease, or throws with the reason why it could not. */
  withLease<Result>(work: () => Promise<Result>): Promise<Result>;
  /** The turn that is credited with what lands, even if a kill prevents its result. */
  turnId?: string;
  /** A pane goes on running in its copy. */
  staysOpen?: boolean;
}

/** The copy of an earlier child, whose unlanded work a new one begins with. */
type Seed = { copy: string } | undefined;

/** A private copy of the person's working state, and the way of its work back into their tree. */
export class PrivateCopy {
  readonly paths: CopyPaths;
  /** Settles when a copy that is no longer needed has gone. */
  removed: Promise<unknown> = Promise.resolve();
  readonly #site: Site;
  readonly #notes: CopyNotes;
  readonly #unwanted = new AbortController();
  #prepared: Promise<{ leftOut: string[] } | undefined> | undefined;

  constructor(site: Site, folder: string) {
    this.paths = new CopyPaths(site, folder);
    this.#site = site;
    this.#notes = new CopyNotes(folder);
  }

  /** Begins to make the copy, for a call that is still being written. Whoever opens it meets any fault again. */
  prepare(): void {
    const made = this.#worktree().then((worktree) => worktree.create(this.#unwanted.signal));
    this.#prepared = made.catch(() => undefined);
  }

  /** Removes a prepared copy that no child has used. */
  async discard(): Promise<void> {
    this.#unwanted.abort();
    await this.#prepared?.then(async () => (await this.#worktree()).remove()).catch(() => {});
  }

  forTurn(options: CopyOptions & { seed: Seed }): Workplace {
    const startedAt = Date.now();
    return {
      paths: this.paths,
      open: async (signal) => {
        const opened = await this.open(options.seed, signal);
        this.#notes.mark();
        return opened;
      },
      check: async (call) => this.paths.refusal(call),
      ran: (call) => attempt(() => this.#notes.mark(writtenBy(call, this.paths, this.#site.tree, startedAt))),
      close: (report) =>
        this.#close(report, options).catch((error: unknown) => ({ ...report, landing: this.#kept(messageOf(error)) })),
    };
  }

  /** Makes the copy, or brings the person's present tree into it. */
  async open(seed: Seed, signal: AbortSignal): Promise<Required<Opened>> {
    const worktree = await this.#worktree();
    const prepared = this.#prepared && (await unlessAborted(signal, this.#prepared));
    const opened = worktree.exists
      ? { leftOut: prepared?.leftOut ?? [], ...(await worktree.refresh()) }
      : await this.#create(worktree, seed, signal);
    this.#prepared = undefined;
    const conflicts = listPaths(this.#site, opened.conflicts, 2000);
    const leftOut = listPaths(this.#site, opened.leftOut);
    const place = this.paths.introduction();
    const resolve = `The user's tree has changed meanwhile. First resolve the conflicts in: ${conflicts}\nA file named *~dede-person or *~dede-child is that side's version: delete it when you have chosen.`;
    return {
      told: { place: leftOut ? `${place} Not in the copy: ${leftOut}` : place, conflicts: conflicts && resolve },
      notes: leftOut ? [`Left out of its copy: ${leftOut}.`] : [],
    };
  }

  /** The work that has not landed. */
  async measure(): ReturnType<Worktree["measure"]> {
    return (await this.#worktree()).measure();
  }

  /** Merges the work into the person's tree, whole or not at all. `span` is what that did to their tree. */
  async land(options: CopyOptions): Promise<{ landing: Landing; span?: Span }> {
    const worktree = await this.#worktree();
    const { before, after, ...outcome } = await options.withLease(async () => {
      await repairTree(this.#site);
      const { turnId } = options;
      return worktree.land((span) => (turnId ? [draftAddendum(turnFolder(this.#site, turnId), span)] : []));
    });
    if (outcome.kind === "conflict")
      return { landing: this.#kept(`conflict in ${listPaths(this.#site, outcome.files, 140)}: ${outcome.why}`) };
    // The tree has been written, and no later fault may say otherwise.
    await this.#releaseAncestors().catch(() => {});
    const rest = await this.#release(options.staysOpen).catch((error: unknown) => this.#kept(messageOf(error)));
    return { landing: { ...rest, applied: true }, ...(before && after && { span: { before, after } }) };
  }

  async #worktree(): Promise<Worktree> {
    return new Worktree(await snapshotsAt(this.#site), dirname(this.paths.top));
  }

  /** A later turn may need a new copy too, but only the first begins with the seed's work. */
  async #create(worktree: Worktree, seed: Seed, signal: AbortSignal): ReturnType<Worktree["create"]> {
    if (!seed || this.#notes.heritage) return worktree.create(signal);
    const earlier = new PrivateCopy(this.#site, seed.copy);
    const at = Date.now();
    const from = await earlier.#worktree();
    const hasWork = from.exists && earlier.#notes.markedAt !== undefined;
    const snapshot = hasWork ? (await from.measure()).after : undefined;
    const created = await worktree.create(signal, hasWork ? from : undefined);
    this.#notes.heritage = { copy: seed.copy, at, ...(snapshot && { snapshot }) };
    return created;
  }

  /** The work that this copy began with has landed with it. An earlier child that has gone on since keeps its own. */
  async #releaseAncestors(): Promise<void> {
    const { heritage } = this.#notes;
    if (!heritage?.snapshot) return;
    const earlier = new PrivateCopy(this.#site, heritage.copy);
    const { markedAt } = earlier.#notes;
    if (markedAt === undefined || markedAt > heritage.at) return;
    await (await earlier.#worktree()).countAsLanded(heritage.snapshot);
    await earlier.#releaseAncestors();
    await earlier.#release(true);
  }

  #kept(why: string): Landing {
    return { applied: false, keptIn: this.paths.top, why: oneLine(why, 400) };
  }

  async #close(report: TurnReport, options: CopyOptions): Promise<TurnReport> {
    this.#notes.mark();
    const { before, after, files } = await this.measure();
    const measured = (span: Span, landing: Landing | undefined): TurnReport => ({
      ...report,
      ...changesOf(this.#site, files, [span]),
      ...(landing && { landing }),
    });
    const inCopy = { before, after };
    if (files.length === 0) return measured(inCopy, await this.#release(options.staysOpen));
    if (report.status !== "succeeded") return measured(inCopy, this.#kept("its turn did not succeed"));
    return this.land(options).then(
      ({ landing, span = inCopy }) => measured(span, landing),
      (error: unknown) => measured(inCopy, this.#kept(messageOf(error))),
    );
  }

  /** Removes the copy, or says why it is kept. */
  async #release(staysOpen = false): Promise<Landing | undefined> {
    const worktree = await this.#worktree();
    const { files, stranded, ignored } = await worktree.measure();
    const differs = (path: string): boolean => holdsNews(join(this.paths.top, path), join(this.#site.tree, path));
    const unseen = [...this.#notes.written.filter(within(ignored)).filter(differs), ...stranded];
    if (unseen.length > 0) return this.#kept(`git cannot bring back ${listPaths(this.#site, unseen)}`);
    if (files.length > 0) return this.#kept("it has changed again since");
    if (await worktree.hasWorkAside()) return this.#kept("it has work in a stash or on another branch");
    this.#notes.unmark();
    if (!staysOpen) this.removed = worktree.remove().catch(() => {});
  }
}
