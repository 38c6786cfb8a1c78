import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { Worktree } from "../changes/worktree.ts";
import { isFileWriter } from "../contract/profiles.ts";
import type { Landing, Span, TurnReport } from "../contract/result.ts";
import { unlandedMarker } from "../storage/paths.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import { CopyPaths } from "./copy-paths.ts";
import { repairTree, type Site, snapshotsAt } from "./site.ts";
import { changesOf, fileNamed, isInside, shownPath, type Workplace } from "./workplace.ts";

export interface CopyOptions {
  /** The copy of an earlier child, whose unlanded work this one begins with, and when that was decided. */
  seed?: { copy: string; at: number } | undefined;
  /** Runs `work` while holding the writer lease, or throws with the reason why it could not. */
  withLease<Result>(work: () => Promise<Result>): Promise<Result>;
  /** A pane goes on running in its copy. */
  staysOpen?: boolean;
}

const listed = (paths: string[]): string => oneLine(paths.join(", "), 240);
const bytesOf = (file: string): string | undefined => (existsSync(file) ? readFileSync(file, "latin1") : undefined);

/** A private copy of the person's working state, and the way of its work back into their tree. */
export class PrivateCopy {
  readonly folder: string;
  readonly paths: CopyPaths;
  /** Settles when a copy that is no longer needed has gone. */
  removed: Promise<unknown> = Promise.resolve();
  readonly #site: Site;
  readonly #marker: string;
  readonly #unwanted = new AbortController();
  #made: Promise<{ leftOut: string[] }> | undefined;

  constructor(site: Site, folder: string) {
    this.folder = folder;
    this.paths = new CopyPaths(site, folder);
    this.#site = site;
    this.#marker = unlandedMarker(folder);
  }

  /** Begins to make the copy, for a call that is still being written. */
  prepare(): void {
    this.#made = this.#worktree().then((worktree) => worktree.create(this.#unwanted.signal));
    // Whoever opens it meets the fault.
    this.#made.catch(() => {});
  }

  /** For a copy that no child has used. */
  async discard(): Promise<void> {
    this.#unwanted.abort();
    await this.#made?.then(async () => (await this.#worktree()).remove()).catch(() => {});
  }

  forTurn(options: CopyOptions): Workplace {
    return {
      paths: this.paths,
      open: (signal) => this.open(options.seed, signal),
      check: async (call) => this.paths.refusal(call),
      ran: (call) => this.#noteWritten(call),
      close: (report) =>
        this.#close(report, options).catch((error: unknown) => ({ ...report, landing: this.#kept(messageOf(error)) })),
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
      return worktree.land();
    });
    if (outcome.kind === "conflict") {
      const files = listed(outcome.files.map((path) => shownPath(this.#site, path)));
      return { landing: this.#kept(`conflict in ${files}: ${outcome.why}`) };
    }
    const { seed } = options;
    const seededAt = seed && statSync(unlandedMarker(seed.copy), { throwIfNoEntry: false })?.mtimeMs;
    if (seed && Number(seededAt) <= seed.at + 1 && bytesOf(unlandedMarker(seed.copy)) === "")
      rmSync(unlandedMarker(seed.copy));
    const landing = { ...(await this.#release(worktree, options)), applied: true };
    return { landing, ...(before && after && { span: { before, after } }) };
  }

  async #worktree(folder = this.folder): Promise<Worktree> {
    return new Worktree(await snapshotsAt(this.#site), fileNamed(folder, sep));
  }

  /** Makes the copy, or brings the person's present tree into it. */
  async open(
    seed: CopyOptions["seed"],
    signal: AbortSignal,
  ): Promise<Required<Awaited<ReturnType<Workplace["open"]>>>> {
    const worktree = await this.#worktree();
    const prepared = await this.#made?.catch(() => undefined);
    const from = seed && existsSync(unlandedMarker(seed.copy)) ? await this.#worktree(seed.copy) : undefined;
    const opened = worktree.exists
      ? { ...prepared, ...(await worktree.refresh()) }
      : await worktree.create(signal, from);
    this.#made = undefined;
    this.#mark(this.#written());
    const [conflicts = "", leftOut] = [opened.conflicts, opened.leftOut ?? []].map((paths) =>
      listed(paths.map((path) => shownPath(this.#site, path))),
    );
    const place = `You work in a private copy of the user's tree, at ${this.paths.cwd}. Use paths relative to it. When you answer, your changes are merged into their tree.`;
    return {
      told: {
        place: leftOut ? `${place} Not in the copy: ${leftOut}` : place,
        conflicts:
          conflicts && `The user's tree has changed meanwhile. First resolve the conflict markers in: ${conflicts}`,
      },
      notes: leftOut ? [`Left out of its copy: ${leftOut}.`] : [],
    };
  }

  /** Git does not see an edit to an ignored file, so the marker remembers each file that the child wrote. */
  #noteWritten({ name, input }: ToolCall): void {
    const file = isFileWriter(name) ? fileNamed(input.path, this.paths.cwd) : undefined;
    if (file && isInside(this.paths.top, file)) this.#mark([...this.#written(), relative(this.paths.top, file)]);
  }

  #written(): string[] {
    return existsSync(this.#marker) ? readFileSync(this.#marker, "utf8").split("\0").filter(Boolean) : [];
  }

  #mark(written: string[]): void {
    mkdirSync(dirname(this.#marker), { recursive: true, mode: 0o700 });
    writeFileSync(this.#marker, [...new Set(written)].join("\0"), { mode: 0o600 });
  }

  #kept(why: string): Landing {
    return { applied: false, keptIn: this.paths.top, why: oneLine(why, 400) };
  }

  async #close(report: TurnReport, options: CopyOptions): Promise<TurnReport> {
    const worktree = await this.#worktree();
    const { before, after, files } = await worktree.measure();
    const seen = new Set(files.map(({ path }) => path));
    this.#mark(this.#written().filter((path) => !seen.has(path.replaceAll(sep, "/"))));
    const measured = (spans: Span[]): TurnReport => ({ ...report, ...changesOf(this.#site, files, spans) });
    if (files.length === 0) {
      const landing = await this.#release(worktree, options);
      return { ...measured([]), ...(landing.keptIn && { landing }) };
    }
    if (report.status !== "succeeded")
      return { ...measured([{ before, after }]), landing: this.#kept("its turn did not succeed") };
    const { landing, span = { before, after } } = await this.land(options).catch((error: unknown) => ({
      landing: this.#kept(messageOf(error)),
      span: undefined,
    }));
    return { ...measured([span]), landing };
  }

  /** Removes the copy, unless it holds something that cannot be merged. */
  async #release(worktree: Worktree, { staysOpen }: CopyOptions): Promise<Landing> {
    const differs = (path: string): boolean => {
      const own = bytesOf(join(this.paths.top, path));
      return own !== undefined && own !== bytesOf(join(this.#site.tree, path));
    };
    const ignored = this.#written().filter(differs);
    if (ignored.length > 0 || (await worktree.hasUnlandedWork())) {
      const stranded = [...new Set([...ignored, ...(await worktree.measure()).stranded])];
      return this.#kept(`git cannot bring back ${listed(stranded) || "its stash"}`);
    }
    rmSync(this.#marker, { force: true });
    if (!staysOpen) this.removed = worktree.remove().catch(() => {});
    return { applied: false };
  }
}
