import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Span } from "../contract/result.ts";
import { Lease } from "../processes/lease.ts";
import { writeWhole } from "../storage/whole-file.ts";
import { type Applied, apply, holds, type Receipt, recover, setMode } from "./apply.ts";
import { empty, startFrom } from "./checkout.ts";
import { runGit } from "./git.ts";
import { copyIgnored } from "./ignored.ts";
import { type Change, merge, unresolved } from "./merge.ts";
import { visitAll, within } from "./paths.ts";
import { TreeReader } from "./reader.ts";
import { checkCanMerge, checkNotIgnored, type Repository } from "./repository.ts";
import type { Snapshots } from "./snapshots.ts";
import { makeGitFolder, makePrivateFolder, type Session, type State } from "./store.ts";
import { describe, type Edit, type FileChange, isAbsent, isRealEdit, listEdits, treeWith } from "./trees.ts";

/** The copy always holds `base` plus the child's unlanded work. */
interface CopyRecord {
  base: string;
  mayHaveMarkers: boolean;
}

/** What is in a copy but cannot be merged: `stranded` is left out of its snapshot, and git does not look at `ignored`. */
type Unseen = Record<"stranded" | "ignored", string[]>;
type Work = Change & Unseen;

const LOCK_PATIENCE_SECONDS = 120;

/** A private copy of the person's working state, in a repository of its own that borrows their objects. */
export class Worktree {
  readonly top: string;
  readonly cwd: string;
  readonly #snapshots: Snapshots;
  readonly #folder: string;
  readonly #recordFile: string;
  readonly #copy: Repository;
  readonly #reader: TreeReader;

  constructor(snapshots: Snapshots, folder: string) {
    const { repository } = snapshots.store;
    this.#snapshots = snapshots;
    this.#folder = resolve(folder);
    this.#recordFile = join(this.#folder, "copy.json");
    this.top = join(this.#folder, "tree");
    this.cwd = resolve(this.top, repository.prefix);
    const gitFolder = join(this.top, ".git");
    this.#copy = { ...repository, top: this.top, gitFolder, commonFolder: gitFolder, hasFilters: false };
    this.#reader = new TreeReader(snapshots.store, this.#copy);
  }

  /** `from` must use the same store. `conflicts` are between its work and the person's present tree. */
  async create(signal?: AbortSignal, from?: Worktree): Promise<{ leftOut: string[]; conflicts: string[] }> {
    const { store, reader } = this.#snapshots;
    const unfinished = join(this.#folder, "unfinished");
    if (this.exists) throw new Error(`there is already a copy in ${this.top}`);
    try {
      makePrivateFolder(this.#folder);
      mkdirSync(this.cwd, { recursive: true });
      if (existsSync(unfinished)) await empty(this.top, this.#copy.prefix.split("/"));
      writeFileSync(unfinished, "");
      await checkCanMerge();
      const now = await reader.read(signal);
      checkNotIgnored(store.repository, now.ignored);
      makeGitFolder(this.#copy.gitFolder, store.repository);
      await this.#session((session) => startFrom(session, store.repository, now.tree, ["-u"]), signal);
      await visitAll(now.modes, ([path, mode]) => setMode(join(this.top, path), mode));
      const notCopied = await store.session({ signal }, (session) =>
        copyIgnored(session, now.ignored, this.top, signal),
      );
      const work = from && (await from.#session((session) => from.#work(session), signal));
      const conflicts = work ? await this.#session((session) => this.#replay(session, work, now, now), signal) : [];
      await this.#save(now, work !== undefined);
      rmSync(unfinished);
      return { leftOut: [...now.leftOut, ...notCopied, ...(work?.stranded ?? [])], conflicts };
    } catch (error) {
      await this.remove();
      throw error;
    }
  }

  async refresh(): Promise<{ conflicts: string[] }> {
    const { base, mayHaveMarkers } = this.#load();
    const now = await this.#snapshots.reader.read();
    const isSame = now.tree === base.tree;
    if (isSame && !mayHaveMarkers) return { conflicts: [] };
    return this.#session(async (session) => {
      const work = await this.#work(session);
      const earlier = await unresolved(session, work);
      if (isSame) return { conflicts: earlier };
      const conflicts = [...new Set([...earlier, ...(await this.#replay(session, work, work.after, now))])];
      await this.#save(now, conflicts.length > 0);
      await startFrom(session, this.#snapshots.store.repository, now.tree, []);
      return { conflicts };
    });
  }

  measure(): Promise<{ before: string; after: string; files: FileChange[] } & Unseen> {
    const { store } = this.#snapshots;
    return this.#session(async (session) => {
      const { before, after, stranded, ignored } = await this.#work(session);
      const files = await describe(session, [before.tree, after.tree]);
      const span = { before: await store.save({ ...before, unseen: [] }), after: await store.save(after) };
      return { ...span, files, stranded, ignored };
    });
  }

  async land(receiptsFor?: (span: Span) => Receipt[]): Promise<Applied & { before?: string; after?: string }> {
    const [work, marked] = await this.#session(async (session) => {
      const work = await this.#work(session);
      return [work, await unresolved(session, work)] as const;
    });
    if (marked.length > 0) return { kind: "conflict", files: marked, why: "conflicts in the copy are not resolved" };
    // Once the person's tree is written only a rename is left, which works on a full disk.
    const next = `${this.#recordFile}.next`;
    await this.#save({ ...work.after, unseen: work.before.unseen }, false, next);
    const receipts = (span: Span): Receipt[] => [
      { draft: next, file: this.#recordFile },
      ...(receiptsFor?.(span) ?? []),
    ];
    return this.#snapshots.store.session({}, (session) => this.#snapshots.carryOver(session, [work], receipts));
  }

  /** For work that has reached the person's tree through another copy. `snapshot` is an `after` from `measure`. */
  countAsLanded(snapshot: string): Promise<void> {
    return this.#save({ ...this.#snapshots.store.load(snapshot), unseen: this.#load().base.unseen }, false);
  }

  /** Whether the child has put work where its files do not show it: in a stash, or on another branch. */
  async hasWorkAside(): Promise<boolean> {
    const { gitFolder } = this.#copy;
    const aside = ["rev-list", "-n1", "--branches", "--glob=refs/stash*", "--not", "HEAD", "--"];
    return existsSync(gitFolder) && (await runGit(this.top, aside, { env: { GIT_DIR: gitFolder } })).text !== "";
  }

  /** The path is free as soon as this is called. It settles when the files are gone. */
  async remove(): Promise<void> {
    const away = `${this.#folder}.removed-${randomUUID()}`;
    if (existsSync(this.#folder)) renameSync(this.#folder, away);
    await rm(away, { recursive: true, force: true, maxRetries: 3 });
  }

  get exists(): boolean {
    const has = (name: string): boolean => existsSync(join(this.#folder, name));
    return !has("unfinished") && has("tree") && (has("copy.json") || has("tree/.git"));
  }

  /** One at a time, in any process: a reader would take a refresh that is under way for one that had crashed. */
  async #session<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    if (!existsSync(this.top)) throw new Error(`there is no copy in ${this.top}`);
    const ticket = { name: `Pi process ${process.pid}`, patienceSeconds: LOCK_PATIENCE_SECONDS, onWait: () => {} };
    return new Lease(() => join(this.#folder, "lock")).hold(ticket, signal ?? new AbortController().signal, () =>
      this.#snapshots.store.session({ repository: this.#copy, signal }, work),
    );
  }

  #load(): { base: State; mayHaveMarkers: boolean } {
    const record: CopyRecord = JSON.parse(readFileSync(this.#recordFile, "utf8"));
    return { ...record, base: this.#snapshots.store.load(record.base) };
  }

  async #save(base: State, mayHaveMarkers: boolean, file = this.#recordFile): Promise<void> {
    const record: CopyRecord = { base: await this.#snapshots.store.save(base), mayHaveMarkers };
    await writeWhole(file, JSON.stringify(record));
  }

  async #work(session: Session): Promise<Work> {
    await recover(this.#folder);
    const { base } = this.#load();
    const { top, hash } = this.#snapshots.store.repository;
    const now = await this.#reader.read();
    const [isReal, wasUnseen] = [isRealEdit(this.top, { ...base, unseen: [] }, now), within(base.unseen)];
    // A copy of an ignored file comes into sight when the child edits .gitignore.
    const isCopied = (edit: Edit): boolean =>
      isAbsent(edit.old) && wasUnseen(edit.path) && holds(hash, join(top, edit.path), edit.new);
    const all = await listEdits(session, [base.tree, now.tree]);
    const edits = all.filter((edit) => isReal(edit) && !isCopied(edit));
    const tree = edits.length === all.length ? now.tree : await treeWith(session, base.tree, edits);
    const after = { tree, modes: now.modes, unseen: [] };
    return { before: base, after, edits, stranded: now.leftOut, ignored: now.ignored };
  }

  /** Takes the copy from `present` to `base` plus `work`. */
  async #replay(session: Session, work: Work, present: State, base: State): Promise<string[]> {
    const { state, conflicts } = await merge(session, work, base);
    // A file that the person has stopped ignoring replaces its old copy.
    const isStranded = within(work.stranded);
    const applied = await apply(session, this.#folder, [present, state], { isDisposable: (path) => !isStranded(path) });
    if (applied.kind === "conflict")
      throw new Error(`cannot update ${applied.files.join(", ")} in the copy: ${applied.why}`);
    return conflicts;
  }
}
