import type { Actor, FileState, Mark, Trail } from "./trail.ts";

/** The time in which one call ran. */
interface Window extends Pick<Mark, "actor" | "kind"> {
  from: number;
  to: number;
  paths: string[];
}

interface Sighting {
  state: FileState;
  at: number;
  /** Set at the end of an edit. */
  editor?: Actor | undefined;
}

/** Changes to one file that followed one another, and were all the child's or all other people's. */
export interface Stretch {
  isOwn: boolean;
  /** All that speaks for that is that a command was running, and a person may have saved the file just then. */
  isInferred: boolean;
  /** Undefined if the file was then as in the first snapshot. */
  before: FileState | undefined;
  after: FileState;
}

/** The kernel dates files by a coarse clock. */
const CLOCK_SLACK_MS = 12;

function covers({ from, to }: Window, time: number): boolean {
  // Some file systems keep only whole seconds, or two.
  const slack = time % 1000 === 0 ? 2000 : CLOCK_SLACK_MS;
  return time >= from - slack && time <= to + 1;
}

const names = ({ kind, paths }: Window, path: string): boolean =>
  kind !== "command" && paths.some((named) => path === named || path.startsWith(`${named}/`));

const lengthOf = ({ from, to }: Window): number => to - from;

/** Of several calls that were running, the briefest is the least likely to have been there by chance. */
const shortest = (windows: Window[]): Window | undefined =>
  windows.toSorted((one, other) => lengthOf(one) - lengthOf(other))[0];

/** Tells a writer's changes from other people's, by which call was running when each was made. */
export class Authors {
  readonly #startedAt: number;
  readonly #windows: Window[] = [];
  readonly #sightings = new Map<string, Sighting[]>();

  constructor({ startedAt, aliveUntil, marks }: ReturnType<Trail["read"]>) {
    this.#startedAt = startedAt;
    const open = new Map<string, Window>();
    for (const { actor, callId, at, isEnd, kind, files } of marks) {
      const key = `${actor} ${callId}`;
      const begun = open.get(key);
      if (isEnd && begun) begun.to = at;
      if (!isEnd) {
        const window = { actor, kind, from: at, to: aliveUntil, paths: files.map(([path]) => path) };
        open.set(key, window);
        this.#windows.push(window);
      }
      const editor = isEnd && kind === "edit" ? actor : undefined;
      for (const [path, state] of files)
        this.#sightings.set(path, [...(this.#sightings.get(path) ?? []), { state, at, editor }]);
    }
  }

  /** The files that a call of the child named and changed. */
  get namedAndChanged(): string[] {
    const isOwnEdit = ({ isOwn, before, after }: Stretch): boolean => isOwn && Boolean(before?.copy ?? after.copy);
    return [...this.#sightings].flatMap(([path, seen]) =>
      this.#stretches(path, seen[0], seen).some(isOwnEdit) ? path : [],
    );
  }

  /** How a file got from the first snapshot to `now`. `isNew` says that the snapshot lacks it. */
  historyOf(path: string, isNew: boolean, now: FileState): Stretch[] {
    const seen = this.#sightings.get(path) ?? [];
    const first = seen[0]?.state;
    const wasUntouched = isNew ? first?.version === "" : Number(first?.changedAt) <= this.#startedAt;
    return this.#stretches(path, wasUntouched ? seen[0] : undefined, [...seen, { state: now, at: Date.now() }]);
  }

  #stretches(path: string, start: Sighting | undefined, sightings: Sighting[]): Stretch[] {
    const stretches: Stretch[] = [];
    let last = start;
    for (const next of sightings) {
      if (next.state.version !== last?.state.version) {
        const suspect = next.editor ? undefined : this.#suspectFor(path, last?.at ?? 0, next);
        const isOwn = (next.editor ?? suspect?.actor) === "child";
        const isInferred = suspect !== undefined && !names(suspect, path);
        const latest = stretches.at(-1);
        if (latest?.isOwn === isOwn) {
          latest.after = next.state;
          latest.isInferred ||= isInferred;
        } else stretches.push({ isOwn, isInferred, before: last?.state, after: next.state });
      }
      last = next;
    }
    return stretches;
  }

  /** Undefined when no call was running, so that it was a person or some other program. */
  #suspectFor(path: string, since: number, { state: { changedAt = 0 }, at }: Sighting): Window | undefined {
    // A file that has gone, or that moved with its folder, does not say when.
    const isDated = changedAt > this.#startedAt - CLOCK_SLACK_MS && changedAt <= at + 1;
    const suspects = this.#windows.filter(
      (window) => window.to > since && window.from < at && (!isDated || covers(window, changedAt)),
    );
    // In doubt, a deletion is the child's: undo then only brings a file back.
    const mayHaveDoneIt = ({ kind, actor }: Window): boolean => kind !== "edit" && (isDated || actor === "child");
    return shortest(suspects.filter((window) => names(window, path))) ?? shortest(suspects.filter(mayHaveDoneIt));
  }
}
