import { join, relative, sep } from "node:path";
import type { Snapshot, Snapshots } from "../changes/snapshots.ts";
import type { FileChange } from "../changes/trees.ts";
import type { Span, TurnReport } from "../contract/result.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import { FileWatch, isSameContent } from "./file-watch.ts";
import { repairTree, type Site, snapshotsAt } from "./site.ts";
import { changesOf, isInside, shownPath, type Workplace } from "./workplace.ts";

const OTHERS_LISTED = 20;

/** What differs between two snapshots, parted into a writer's own work and other people's. */
export async function creditedChanges(
  snapshots: Snapshots,
  { tree }: Site,
  { before, after }: Span,
  watch: FileWatch,
): Promise<{ files: FileChange[]; spans: Span[]; others: string[] }> {
  const all = await snapshots.compare(before, after);
  const othersFiles = all.filter(({ path }) => watch.isOthers(join(tree, path)));
  const except = othersFiles.flatMap(({ path, from }) => (from ? [path, from] : [path]));
  const spans: Span[] = [{ before, after, ...(except.length > 0 && { except }) }];
  const excepted = new Set(except);
  const files = all.filter(({ path }) => !excepted.has(path));
  // In a file that both have changed, the writer's part is what each of its edits did.
  for (const path of except) {
    const parts: FileChange[] = [];
    for (const run of watch.edited.get(join(tree, path))?.runs ?? []) {
      const span = { before: await snapshots.ofFile(path, run.before), after: await snapshots.ofFile(path, run.after) };
      parts.push(...(await snapshots.compare(span.before, span.after)));
      spans.push(span);
    }
    const total = (key: "added" | "removed"): number => parts.reduce((sum, part) => sum + part[key], 0);
    if (parts[0]) files.push({ ...parts[0], added: total("added"), removed: total("removed") });
  }
  return { files, spans, others: othersFiles.map(({ path }) => path) };
}

/** One turn of a writer in the person's own tree. Its changes are what differs between a snapshot before and one after. */
export class SharedTree implements Workplace {
  readonly watch: FileWatch;
  readonly #site: Site;
  readonly #writingTools: readonly string[];
  readonly #onSnapshot: (before: string) => void;
  readonly #unneeded = new AbortController();
  #start: Promise<{ snapshots: Snapshots; before: Snapshot } | { why: string }> | undefined;
  #hasWritten = false;

  constructor(site: Site, writingTools: readonly string[], knownSince: number, onSnapshot: (before: string) => void) {
    this.#site = site;
    this.#writingTools = writingTools;
    this.#onSnapshot = onSnapshot;
    this.watch = new FileWatch(site.cwd, knownSince);
  }

  async open(): Promise<{ notes: string[] }> {
    const notes = await repairTree(this.#site);
    // It is taken while the model writes its first reply.
    this.#start = this.#takeFirst().catch((error: unknown) => ({ why: oneLine(messageOf(error), 200) }));
    return { notes };
  }

  async check(call: ToolCall): Promise<string | undefined> {
    const mayChangeFiles = this.#writingTools.includes(call.name);
    if (mayChangeFiles) await this.#start;
    this.#hasWritten ||= mayChangeFiles;
    return this.watch.check(call, mayChangeFiles);
  }

  ran(call: ToolCall): void {
    this.watch.ran(call);
  }

  async close(report: TurnReport): Promise<TurnReport> {
    if (!this.#hasWritten) {
      this.#unneeded.abort();
      return { ...report, ...changesOf(this.#site, [], []) };
    }
    try {
      const start = await this.#start;
      if (!start || "why" in start) throw new Error(start?.why);
      return { ...report, ...(await this.#measure(start.snapshots, start.before)) };
    } catch (error) {
      return { ...report, unmeasured: `changes made by commands, because ${oneLine(messageOf(error), 200)}` };
    }
  }

  async #takeFirst(): Promise<{ snapshots: Snapshots; before: Snapshot }> {
    const snapshots = await snapshotsAt(this.#site);
    const before = await snapshots.take(this.#unneeded.signal);
    this.#onSnapshot(before.tree);
    return { snapshots, before };
  }

  async #measure(snapshots: Snapshots, before: Snapshot): Promise<Partial<TurnReport>> {
    const site = this.#site;
    const after = await snapshots.take();
    const span = { before: before.tree, after: after.tree };
    const [{ files, spans, others }] = await Promise.all([
      creditedChanges(snapshots, site, span, this.watch),
      snapshots.keep(span.before, span.after),
    ]);
    const { changes, filesTouched } = changesOf(site, files, spans);
    const measured = new Set(files.map(({ path }) => path));
    const unseen = [...this.watch.edited].flatMap(([file, { runs }]) => {
      const path = relative(site.tree, file).replaceAll(sep, "/");
      const isChanged = !isSameContent(runs[0]?.before, runs.at(-1)?.after);
      return isChanged && !measured.has(path) ? (isInside(site.tree, file) ? shownPath(site, path) : file) : [];
    });
    const unmeasured = [...new Set([...unseen, ...after.leftOut.map((path) => shownPath(site, path))])];
    const byOthers = others.slice(0, OTHERS_LISTED).map((path) => shownPath(site, path));
    return {
      filesTouched: [...filesTouched, ...unseen],
      changes: { ...changes, ...(byOthers.length > 0 && { byOthers }) },
      ...(unmeasured.length > 0 && {
        unmeasured: `${oneLine(unmeasured.join(", "), 200)}, which a snapshot does not hold`,
      }),
    };
  }
}
