import { isDeepStrictEqual } from "node:util";
import type { Applied } from "../changes/apply.ts";
import type { Snapshots } from "../changes/snapshots.ts";
import type { Landing, Span } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import { attempt } from "../processes/timing.ts";
import { counted } from "../text/plain.ts";
import { readAddendum } from "../work/addendum.ts";
import { credit } from "../work/credit.ts";
import { measureCutOffTurns, repairTree } from "../work/repair.ts";
import { type Site, siteOf, snapshotsAt } from "../work/site.ts";
import { Trail, turnFolder } from "../work/trail.ts";
import { listPaths } from "../work/workplace.ts";

/** One piece of a child's work in the person's tree. */
interface Piece extends Span {
  id: string;
}

const LEASE_PATIENCE_SECONDS = 5;

/** A child's work as a person deals with it: to see it, to take it back, or to apply what its copy still holds. */
export class ChildChanges {
  readonly #delegation: Delegation;
  readonly #child: KnownChild;
  readonly #site: Site;

  constructor(delegation: Delegation, child: KnownChild) {
    this.#delegation = delegation;
    this.#child = child;
    this.#site = siteOf(delegation.master);
  }

  /** What it has changed so far. Work that was taken back is shown only when there is no other. */
  async diff(): Promise<string> {
    const { id, isBusy } = this.#child;
    const snapshots = await this.#snapshots();
    const { standing, undone } = await this.#pieces();
    const diffOf = async (spans: Span[]): Promise<string> => {
      let text = "";
      for (const { before, after, except } of spans) text += await snapshots.diff(before, after, except);
      return text;
    };
    const text = (await diffOf([...standing, ...(await this.#unfinished())])) || (await diffOf(undone));
    if (text === "") throw new Error(isBusy ? `${id} has changed nothing yet.` : `${id} made no measured change.`);
    return text;
  }

  async undo(confirm: (question: string, files: string) => Promise<boolean>): Promise<string> {
    const { id, handle } = this.#child;
    this.#checkAtRest();
    const snapshots = await this.#snapshots();
    const { standing, undone } = await this.#pieces();
    const paths = new Set<string>();
    for (const { before, after, except } of standing)
      for (const { path } of await snapshots.compare(before, after, except)) paths.add(path);
    if (paths.size === 0) throw new Error(`There is nothing to undo for ${id}: ${this.#whyNothing(undone)}`);
    const question = `Take back the change that ${id} made to ${counted(paths.size, "file")}?`;
    const details = [listPaths(this.#site, [...paths]), ...this.#caveats(standing)];
    if (!(await confirm(question, details.join("\n")))) return "Nothing was changed.";
    const files = await this.#write(() => snapshots.undo(standing), [...undone, ...standing]);
    if (files === "") return `Nothing was changed: git no longer sees the change that ${id} made.`;
    this.#tellMaster(`took back the change that ${id} (${handle}) made to ${files}`);
    return `Took back the change that ${id} made to ${files}. To put it back: /dede apply ${id}`;
  }

  /** Lands what its copy holds, or else puts back what was undone. */
  async apply(): Promise<string> {
    const { id, handle, unlandedCopy } = this.#child;
    this.#checkAtRest();
    const { undone } = await this.#pieces();
    const landed = unlandedCopy ? await this.#land(unlandedCopy) : undefined;
    const kept = landed?.keptIn ? ` The copy is kept in ${landed.keptIn}, because ${landed.why}.` : "";
    if (!landed?.applied) {
      if (undone.length === 0) throw new Error(`${id} has no change that your tree lacks.${kept}`);
      const snapshots = await this.#snapshots();
      await this.#write(() => snapshots.redo(undone), []);
    }
    this.#tellMaster(`applied the change of ${id} (${handle})`);
    return `Applied the change of ${id}.${kept}`;
  }

  /** Throws on a conflict. It counts as applied only if it has changed the tree. */
  async #land(folder: string): Promise<Landing> {
    const { id, isPane, saved } = this.#child;
    const copy = await this.#delegation.copyAt(folder);
    const turnId = `${saved.state.turns.at(-1)?.turnId}`;
    const { landing, span } = await copy.land({
      turnId,
      staysOpen: isPane,
      withLease: (work) => this.#withLease(work),
    });
    if (!span) throw new Error(`Nothing was changed: ${landing.why}. To have it resolve that: /dede send ${id} <text>`);
    return { ...landing, applied: span.before !== span.after };
  }

  /** Changes the person's tree, and lists the files. `undone` is what will then have been taken back. */
  async #write(change: () => Promise<Applied>, undone: Piece[]): Promise<string> {
    const child = this.#child;
    const outcome = await this.#withLease(() => repairTree(this.#site).then(change));
    const files = listPaths(this.#site, outcome.files);
    if (outcome.kind === "conflict")
      throw new Error(`Nothing was changed, because of a conflict in ${files}: ${outcome.why}.`);
    attempt(() => child.record && child.describe({ ...child.record, undone: undone.map(({ id }) => id) }));
    return files;
  }

  #snapshots(): Promise<Snapshots> {
    return snapshotsAt(this.#site).catch((error: Error) => {
      throw new Error(`Changes are not measured here, because ${error.message}.`);
    });
  }

  #checkAtRest(): void {
    const { id, isBusy } = this.#child;
    if (isBusy) throw new Error(`${id} is still at work. Stop it first: /dede stop ${id}`);
  }

  /** What its finished turns have changed in the person's tree, oldest first. */
  async #pieces(): Promise<Record<"standing" | "undone", Piece[]>> {
    const { saved, record } = this.#child;
    await measureCutOffTurns(this.#site);
    const pieces = saved.state.turns.flatMap(({ turnId }) => {
      const { changes, landing } = saved.completionOf(turnId).report;
      const reported = landing?.applied === false ? [] : (changes?.spans ?? []);
      const isNew = (span: Span): boolean => !reported.some((each) => isDeepStrictEqual(each, span));
      const spans = [...reported, ...readAddendum(turnFolder(this.#site, turnId)).filter(isNew)];
      return spans.map((span, index) => ({ ...span, id: `${turnId}-${index}` }));
    });
    const isUndone = ({ id }: Piece): boolean => record?.undone?.includes(id) === true;
    return { standing: pieces.filter((piece) => !isUndone(piece)), undone: pieces.filter(isUndone) };
  }

  /** The work of a turn that is under way, or that a private copy still holds. */
  async #unfinished(): Promise<Span[]> {
    // The journal of a waiting call's lane is not followed while it runs.
    this.#delegation.registry.follow(this.#child);
    const { unlandedCopy, saved } = this.#child;
    if (unlandedCopy) return [await (await this.#delegation.copyAt(unlandedCopy)).measure()];
    const trail = saved.state.open && new Trail(this.#site, turnFolder(this.#site, saved.state.open.turnId));
    return trail?.exists ? (await credit(trail)).spans : [];
  }

  #caveats(pieces: Piece[]): string[] {
    const { saved } = this.#child;
    const listed = (key: "except" | "inferred"): string =>
      listPaths(this.#site, [...new Set(pieces.flatMap((piece) => piece[key] ?? []))]);
    const reports = saved.state.turns.map(({ turnId }) => saved.completionOf(turnId).report);
    // A turn that was cut off has no `changes` in its report, but has been measured since.
    const unmeasured = reports.filter(({ changes, status }) => changes || status !== "failed");
    const caveats = {
      "Check that these are not your own edits, saved while its commands ran": listed("inferred"),
      "Other people's changes are kept in": listed("except"),
      "Kept, as not measured": [...new Set(unmeasured.flatMap((report) => report.unmeasured ?? []))].join("; "),
    };
    return Object.entries(caveats).flatMap(([caveat, files]) => (files ? `${caveat}: ${files}` : []));
  }

  #whyNothing(undone: Piece[]): string {
    const { unlandedCopy } = this.#child;
    if (unlandedCopy) return `its work is still in its private copy. To drop that, delete ${unlandedCopy}/tree`;
    return undone.length > 0 ? "its change has been taken back." : "it made no measured change.";
  }

  #withLease<Result>(work: () => Promise<Result>): Promise<Result> {
    const { scheduler, master } = this.#delegation;
    let told: string | undefined;
    const onWait = (what: string): void => {
      if (what !== told) master.tell(`Waiting for ${what}.`);
      told = what;
    };
    const name = `a /dede command in Pi process ${process.pid}`;
    return scheduler.lease.hold({ name, patienceSeconds: LEASE_PATIENCE_SECONDS, onWait }, master.ended, work);
  }

  /** Otherwise the master would go on believing in a tree that is no longer there. */
  #tellMaster(deed: string): void {
    const message = { customType: "dede-note", content: `The user ${deed}.`, display: false };
    attempt(() => this.#delegation.master.session.sendCustomMessage(message, { triggerTurn: false }));
  }
}
