import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { counted } from "../text/plain.ts";
import { type Applied, apply, recover } from "./apply.ts";
import { type Change, merge, ownName } from "./merge.ts";
import { TreeReader } from "./reader.ts";
import type { Repository } from "./repository.ts";
import { type Session, Store } from "./store.ts";
import {
  describe,
  type Edit,
  type FileChange,
  isRealEdit,
  keepEdits,
  listEdits,
  narrow,
  pack,
  patchOf,
  type TreePair,
  treeWith,
} from "./trees.ts";

export interface Snapshot {
  /** Names the snapshot in its store. It is not an id that git knows. */
  tree: string;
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
    return { tree: await this.store.save(state), leftOut: state.leftOut };
  }

  /** A snapshot of one file with this content, or without it. */
  ofFile(path: string, content: Buffer | undefined): Promise<string> {
    return this.store.session({}, async (session) => {
      const edits: Edit[] = [];
      if (content) {
        const file = join(session.scratch, "content");
        writeFileSync(file, content);
        const id = (await session.git(["hash-object", "-w", "--no-filters", file])).text.trim();
        await pack(session, [id]);
        edits.push({ path, old: { mode: "000000", id }, new: { mode: "100644", id } });
      }
      return this.store.save({ tree: await treeWith(session, undefined, edits), unseen: [], modes: [] });
    });
  }

  compare(before: string, after: string, exceptPaths: string[] = []): Promise<FileChange[]> {
    const except = new Set(exceptPaths);
    return this.store.session({}, async (session) =>
      describe(session, await this.#narrow(session, before, after, (path) => !except.has(path))),
    );
  }

  keep(before: string, after: string): Promise<void> {
    const { store } = this;
    return store.session({}, (session) => keepEdits(session, [store.load(before).tree, store.load(after).tree]));
  }

  diff(before: string, after: string, paths?: string[]): Promise<string> {
    return this.store.session({}, async (session) => {
      const trees = await this.#select(session, before, after, paths);
      const { text, cut } = await patchOf(session, trees, DIFF_MiB * 1024 * 1024);
      if (!cut) return text;
      const shown = text.slice(0, text.lastIndexOf("\n") + 1);
      const files = await describe(session, trees);
      const lines = files.reduce((sum, file) => sum + file.added + file.removed, 0);
      return `${shown}[Cut at ${DIFF_MiB} MiB. The whole change is ${counted(lines, "line")} in ${counted(files.length, "file")}.]\n`;
    });
  }

  /** `changes` are a child's turns, oldest first. */
  undo(changes: { before: string; after: string; paths: string[] }[]): Promise<Applied> {
    return this.store.session({}, async (session) => {
      const backwards: Change[] = [];
      for (const { before, after, paths } of changes.toReversed()) {
        const [from, to] = await this.#select(session, before, after, paths);
        const edits = await listEdits(session, [to, from]);
        backwards.push({ before: this.store.load(after), after: this.store.load(before), edits });
      }
      const { before, after, ...applied } = await this.carryOver(session, backwards);
      return applied;
    });
  }

  /** Merges changes into the person's tree, all or none, and gives snapshots of just what that did. */
  async carryOver(session: Session, changes: Change[]): Promise<Applied & { before?: string; after?: string }> {
    await recover(this.store.folder);
    const { tree, modes } = await this.reader.read();
    const now = { tree, modes, unseen: [] as string[] };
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
    const applied = await apply(session, this.store.folder, [now, target]);
    return applied.kind === "applied" ? { ...applied, ...snapshots } : applied;
  }

  /** A renamed file's new name stands for its old one too: to take back half of a rename would lose the file. */
  async #select(session: Session, before: string, after: string, paths?: string[]): Promise<TreePair> {
    const whole = await this.#narrow(session, before, after, () => true);
    if (!paths) return whole;
    const wanted = new Set(paths);
    for (const { path, from } of await describe(session, whole)) if (from && wanted.has(path)) wanted.add(from);
    return narrow(session, whole, ({ path }) => wanted.has(path));
  }

  #narrow(session: Session, before: string, after: string, wanted: (path: string) => boolean): Promise<TreePair> {
    const [from, to] = [this.store.load(before), this.store.load(after)];
    const isReal = isRealEdit(session.repository.top, from, to);
    return narrow(session, [from.tree, to.tree], (edit) => wanted(edit.path) && isReal(edit));
  }
}
