import { join } from "node:path";
import { within } from "../changes/paths.ts";
import type { Snapshots } from "../changes/snapshots.ts";
import type { FileChange } from "../changes/trees.ts";
import type { Span } from "../contract/result.ts";
import { Authors, type Stretch } from "./authors.ts";
import { snapshotsAt } from "./site.ts";
import { type FileState, stateOf, type Trail } from "./trail.ts";
import { sizeOf } from "./workplace.ts";

/** What has changed in the person's tree since a trail began. Paths are git's. */
export interface Credit {
  /** The writer's own changes. */
  files: FileChange[];
  /** The first is the whole turn, but for the files in which someone else had a hand. Its parts of those follow. */
  spans: Span[];
  /** What it changed where a snapshot does not look, and the places that a snapshot leaves out. */
  unseen: string[];
  leftOut: string[];
}

const INFERRED_LISTED = 50;

const isAllOwn = (history: Stretch[]): boolean => history.length === 1 && history[0]?.isOwn === true;

/** The history of a changed file, and for a renamed one that of its old name too. */
function historiesOf({ path, kind, from }: FileChange, authors: Authors, tree: string): [string, Stretch[]][] {
  const now = stateOf(join(tree, path));
  const history = authors.historyOf(path, kind === "added" || kind === "renamed", now);
  if (!from) return [[path, history]];
  // Someone else's rename is dated by the new name, since the old one has gone.
  const gone = { ...(history[0]?.isOwn ? {} : now), version: "" };
  return [
    [path, history],
    [from, authors.historyOf(from, false, gone)],
  ];
}

/** The writer's part of a file that others have changed too, as snapshots of that file alone. */
async function ownPart(snapshots: Snapshots, whole: Span, path: string, history: Stretch[]): Promise<Span[]> {
  const isKept = ({ version, copy }: FileState): boolean => version === "" || copy !== undefined;
  const spans: Span[] = [];
  for (const stretch of history.filter(({ isOwn }) => isOwn)) {
    const { before, after } = stretch;
    const isLast = stretch === history.at(-1);
    if ((before && !isKept(before)) || (!isLast && !isKept(after))) continue;
    spans.push({
      before: await (before ? snapshots.ofFile(path, before.copy) : snapshots.cutDown(whole.before, path)),
      after: await (isLast ? snapshots.cutDown(whole.after, path) : snapshots.ofFile(path, after.copy)),
    });
  }
  return spans;
}

/** Takes the second snapshot, and parts what differs from the first into the writer's work and other people's. */
export async function credit(trail: Trail): Promise<Credit> {
  const snapshots = await snapshotsAt(trail.site);
  const now = await snapshots.take();
  const record = trail.read();
  const authors = new Authors(record);
  const whole = { before: record.before, after: now.tree };
  const [changes] = await Promise.all([
    snapshots.compare(whole.before, whole.after),
    snapshots.keep(whole.before, whole.after),
  ]);
  const files: FileChange[] = [];
  const parts: Span[] = [];
  const except: string[] = [];
  const inferred: string[] = [];
  for (const change of changes) {
    const histories = historiesOf(change, authors, trail.site.tree);
    const isInferred = histories.some(([, history]) => history.some((each) => each.isOwn && each.isInferred));
    if (isInferred && inferred.length < INFERRED_LISTED) inferred.push(change.path);
    if (histories.every(([, history]) => isAllOwn(history))) {
      files.push(change);
      continue;
    }
    for (const [path, history] of histories) {
      const spans = await ownPart(snapshots, whole, path, history);
      const edits = (await Promise.all(spans.map(({ before, after }) => snapshots.compare(before, after)))).flat();
      if (edits[0]) files.push({ ...edits[0], ...sizeOf(edits) });
      parts.push(...spans);
      except.push(path);
    }
  }
  return {
    files,
    spans: [{ ...whole, ...(except.length > 0 && { except }), ...(inferred.length > 0 && { inferred }) }, ...parts],
    unseen: authors.namedAndChanged.filter(within([...snapshots.store.load(whole.before).unseen, ...now.unseen])),
    leftOut: now.leftOut,
  };
}
