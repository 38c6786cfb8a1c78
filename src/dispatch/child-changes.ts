import type { Snapshots } from "../changes/snapshots.ts";
import { newId } from "../contract/ids.ts";
import type { Span } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import type { KnownChild } from "../delegation/known-child.ts";
import { counted, oneLine } from "../text/plain.ts";
import { FileWatch } from "../work/file-watch.ts";
import { creditedChanges } from "../work/shared-tree.ts";
import { repairTree, type Site, siteOf, snapshotsAt } from "../work/site.ts";
import { shownPath } from "../work/workplace.ts";
import type { Services } from "./services.ts";

/** One piece of a child's work in the person's tree. */
interface Piece extends Span {
  id: string;
  paths: string[];
}

const LEASE_PATIENCE_SECONDS = 5;

/** A child's work as a person deals with it: to see it, to take it back, or to apply what its copy still holds. */
export class ChildChanges {
  readonly #services: Services;
  readonly #delegation: Delegation;
  readonly #child: KnownChild;
  readonly #site: Site;

  constructor(services: Services, delegation: Delegation, child: KnownChild) {
    this.#services = services;
    this.#delegation = delegation;
    this.#child = child;
    this.#site = siteOf(delegation.master);
  }

  async diff(): Promise<string> {
    const { id, unlandedCopy, isBusy, saved } = this.#child;
    const snapshots = await this.#snapshots();
    const pieces: Omit<Piece, "id">[] = await this.#pieces(snapshots);
    const { before, ts } = saved.state.open ?? {};
    if (before && ts) pieces.push(...(await this.#cutOff(snapshots, { before, from: ts, to: Date.now() })));
    const unlanded = unlandedCopy && (await (await this.#delegation.copyAt(unlandedCopy)).measure());
    if (unlanded) pieces.push({ ...unlanded, paths: unlanded.files.map(({ path }) => path) });
    let text = "";
    for (const piece of pieces) text += await snapshots.diff(piece.before, piece.after, piece.paths);
    if (text === "") throw new Error(`${id} has changed nothing${isBusy ? " yet" : " that a snapshot holds"}.`);
    return text;
  }

  async undo(confirm: (question: string, files: string) => Promise<boolean>): Promise<string> {
    const child = this.#child;
    this.#checkAtRest();
    const snapshots = await this.#snapshots();
    const undone = child.record?.undone ?? [];
    const pieces = (await this.#pieces(snapshots)).filter(({ id }) => !undone.includes(id));
    const paths = [...new Set(pieces.flatMap((piece) => piece.paths))];
    if (paths.length === 0) {
      const why = child.unlandedCopy
        ? "its work is still in its private copy"
        : undone.length > 0
          ? "its change has been taken back"
          : "no change of its was measured";
      throw new Error(`There is nothing to undo for ${child.id}: ${why}.`);
    }
    const files = counted(paths.length, "file");
    if (!(await confirm(`Take back the change that ${child.id} made to ${files}?`, this.#listed(paths))))
      return "Nothing was changed.";
    const outcome = await this.#withLease(async () => {
      await repairTree(this.#site);
      return snapshots.undo(pieces);
    });
    if (outcome.kind === "conflict")
      throw new Error(`Nothing was changed, because of a conflict in ${this.#listed(outcome.files)}: ${outcome.why}.`);
    if (child.record) child.describe({ ...child.record, undone: [...undone, ...pieces.map(({ id }) => id)] });
    await this.#tellMaster(`took back the change that ${child.id} (${child.handle}) made to ${this.#listed(paths)}`);
    return `Took back the change that ${child.id} made to ${files}.`;
  }

  async apply(): Promise<string> {
    const child = this.#child;
    const { id, record, unlandedCopy } = child;
    this.#checkAtRest();
    if (!record || !unlandedCopy) throw new Error(`${id} has no private copy with work that is not applied.`);
    const copy = await this.#delegation.copyAt(unlandedCopy);
    const { landing, span } = await copy.land({
      seed: record.seed,
      staysOpen: child.isPane,
      withLease: (work) => this.#withLease(work),
    });
    if (!landing.applied)
      throw new Error(`Nothing was changed: ${landing.why}. To have it resolve that: /dede send ${id} <text>`);
    child.describe({ ...record, applied: [...(record.applied ?? []), ...(span ? [span] : [])] });
    await this.#tellMaster(`applied the change from the private copy of ${id} (${child.handle})`);
    return `Applied the change of ${id}.${landing.keptIn ? ` The copy is kept in ${landing.keptIn}, because ${landing.why}.` : ""}`;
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

  #listed(paths: string[]): string {
    return oneLine(paths.map((path) => shownPath(this.#site, path)).join(", "), 400);
  }

  #withLease<Result>(work: () => Promise<Result>): Promise<Result> {
    const { scheduler, master } = this.#delegation;
    const ticket = {
      name: `a /dede command in Pi process ${process.pid}`,
      patienceSeconds: LEASE_PATIENCE_SECONDS,
      onWait: (what: string) => master.warnOnce(`Waiting for ${what}.`),
    };
    return scheduler.lease.hold(ticket, master.ended, work);
  }

  /** Otherwise the master would go on believing in a tree that is no longer there. */
  async #tellMaster(deed: string): Promise<void> {
    const background = await this.#services.openBackground().catch(() => undefined);
    background?.deliveries.post({ id: newId(), wake: false, source: { text: `The user ${deed}.`, details: {} } });
  }

  /** What it has changed in the person's tree, oldest first. */
  async #pieces(snapshots: Snapshots): Promise<Piece[]> {
    const { saved, record } = this.#child;
    const pieces: Piece[] = [];
    for (const { turnId } of saved.state.turns) {
      const { report, cutOff } = saved.completionOf(turnId);
      const spans = report.landing?.applied === false ? [] : (report.changes?.spans ?? []);
      const found = cutOff ? await this.#cutOff(snapshots, cutOff) : await withPaths(snapshots, spans);
      pieces.push(...found.map((piece) => ({ ...piece, id: turnId })));
    }
    const applied = await withPaths(snapshots, record?.applied ?? []);
    return [...pieces, ...applied.map((piece, index) => ({ ...piece, id: `applied-${index}` }))];
  }

  /** A turn with no second snapshot gets the files that last changed while it was at work. */
  async #cutOff(
    snapshots: Snapshots,
    { before, from, to }: { before: string; from: number; to: number },
  ): Promise<Omit<Piece, "id">[]> {
    const watch = new FileWatch(this.#site.cwd, from, from);
    watch.assumeCommand(from, to);
    const { spans } = await creditedChanges(
      snapshots,
      this.#site,
      { before, after: (await snapshots.take()).tree },
      watch,
    );
    return withPaths(snapshots, spans);
  }
}

async function withPaths(snapshots: Snapshots, spans: Span[]): Promise<Omit<Piece, "id">[]> {
  const pieces: Omit<Piece, "id">[] = [];
  for (const span of spans) {
    const files = await snapshots.compare(span.before, span.after, span.except);
    pieces.push({ ...span, paths: files.map(({ path }) => path) });
  }
  return pieces;
}
