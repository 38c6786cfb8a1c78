import { statSync } from "node:fs";
import type { Span } from "../contract/result.ts";
import { counted } from "../text/plain.ts";
import { type Applied, apply, type Receipt, recover } from "./apply.ts";
import { type Change, merge, ownName } from "./merge.ts";
import { TreeReader } from "./reader.ts";
import { checkNotIgnored, type Repository } from "./repository.ts";
import { type Session, type State, Store } from "./store.ts";
import {
  describe,
  type Entry,
  type FileChange,
  isRealEdit,
  keepEdits,
  listEdits,
  narrow,
  pack,
  patchOf,
  reversed,
  type TreePair,
  treeWith,
} from "./trees.ts";

export interface Snapshot {
  /** Names the snapshot in its store. It is not an id that git knows. */
  tree: string;
  /** What it does not hold: ignored files and folders, and those that it had to leave out. */
  unseen: string[];
  leftOut: string[];
}

const DIFF_MiB = 2;

export class Snapshots {
  readonly store: Store;
  readonly reader: TreeReader;

  constructor(repository: Repository, folder: string) {
    this.store = new Store(repository, folder);
    this.reader = new TreeReader(this.store, repository);
  }

  async take(signal?: AbortSignal): Promise<Snapshot> {
    const state = await this.reader.read(signal);
    checkNotIgnored(this.store.repository, state.ignored);
    return { tree: await this.store.save(state), unseen: state.unseen, leftOut: state.leftOut };
  }

  /** A snapshot that holds only `path`, with the content of `source`, or that is empty. */
  ofFile(path: string, source: string | undefined): Promise<string> {
    return this.#ofEntry(path, async ({ git }) => {
      if (!source) return undefined;
      const { text } = await git(["hash-object", "-w", "--no-filters", source]);
      return { mode: statSync(source).mode & 0o100 ? "100755" : "100644", id: text.trim() };
    });
  }

  /** A snapshot that holds only what another has at `path`. */
  cutDown(snapshot: string, path: string): Promise<string> {
    return this.#ofEntry(path, async ({ git }) => {
      const { text } = await git(["--literal-pathspecs", "ls-tree", "-z", this.store.load(snapshot).tree, "--", path]);
      const [, mode, id] = /^(\d+) blob (\w+)/.exec(text) ?? [];
      return mode && id ? { mode, id } : undefined;
    });
  }

  compare(before: string, after: string, except?: string[]): Promise<FileChange[]> {
    return this.store.session({}, async (session) =>
      describe(session, await this.#narrow(session, before, after, except)),
    );
  }

  /** Copies what the change needs into the store, out of reach of the person's `git gc`. */
  keep(before: string, after: string): Promise<void> {
    const { store } = this;
    return store.session({}, (session) => keepEdits(session, [store.load(before).tree, store.load(after).tree]));
  }

  diff(before: string, after: string, except?: string[]): Promise<string> {
    return this.store.session({}, async (session) => {
      const trees = await this.#narrow(session, before, after, except);
      const { text, cut } = await patchOf(session, trees, DIFF_MiB * 1024 * 1024);
      if (!cut) return text;
      const shown = text.slice(0, text.lastIndexOf("\n") + 1);
      const files = await describe(session, trees);
      const lines = files.reduce((sum, file) => sum + file.added + file.removed, 0);
      return `${shown}[Cut at ${DIFF_MiB} MiB. The whole change is ${counted(lines, "line")} in ${counted(files.length, "file")}.]\n`;
    });
  }

  /** `spans` are a child's work, oldest first. */
  undo(spans: Span[]): Promise<Applied> {
    return this.#replay(spans.toReversed(), ({ before, after, edits }) => ({
      before: after,
      after: before,
      edits: edits.map(reversed),
    }));
  }

  redo(spans: Span[]): Promise<Applied> {
    return this.#replay(spans, (change) => change);
  }

  /** Merges changes into the person's tree, all or none, and gives snapshots of just what that did. */
  async carryOver(
    session: Session,
    changes: Change[],
    receiptsFor?: (span: Span) => Receipt[],
  ): Promise<Applied & { before?: string; after?: string }> {
    await recover(this.store.folder);
    const { tree, modes } = await this.reader.read();
    const now: State = { tree, modes, unseen: [] };
    let target = now;
    for (const change of changes) {
      const { state, conflicts } = await merge(session, change, target);
      const files = [...new Set(conflicts.map(ownName))];
      if (files.length > 0) return { kind: "conflict", files, why: "other work has changed the same parts" };
      target = state;
    }
    // Whatever can fail is done before the tree is written.
    await keepEdits(session, [now.tree, target.tree]);
    const snapshots = { before: await this.store.save(now), after: await this.store.save(target) };
    const applied = await apply(session, this.store.folder, [now, target], {
      receipts: receiptsFor?.(snapshots) ?? [],
    });
    return applied.kind === "applied" ? { ...applied, ...snapshots } : applied;
  }

  #replay(spans: Span[], direct: (change: Change) => Change): Promise<Applied> {
    return this.store.session({}, async (session) => {
      const changes: Change[] = [];
      for (const { before, after, except } of spans) {
        const edits = await listEdits(session, await this.#narrow(session, before, after, except));
        changes.push(direct({ before: this.store.load(before), after: this.store.load(after), edits }));
      }
      const { before, after, ...applied } = await this.carryOver(session, changes);
      return applied;
    });
  }

  #ofEntry(path: string, find: (session: Session) => Promise<Entry | undefined>): Promise<string> {
    return this.store.session({}, async (session) => {
      const entry = await find(session);
      if (entry) await pack(session, [entry.id]);
      const tree = await treeWith(session, undefined, entry ? [{ path, old: entry, new: entry }] : []);
      return this.store.save({ tree, unseen: [], modes: [] });
    });
  }

  /** Two trees that differ as the snapshots do, but for `except` and what only came into sight or left it. */
  #narrow(session: Session, before: string, after: string, except: string[] = []): Promise<TreePair> {
    const [from, to] = [this.store.load(before), this.store.load(after)];
    const isReal = isRealEdit(session.repository.top, from, to);
    const excepted = new Set(except);
    return narrow(session, [from.tree, to.tree], (edit) => !excepted.has(edit.path) && isReal(edit));
  }
}
