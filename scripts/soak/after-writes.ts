import { watch } from "node:fs";

/** Acts at the `count`th write in these files or folders, for steps that are too close together for a timer. */
export function afterWrites(paths: string[], count: number, act: () => void) {
  const watchers = paths.map((path) => watch(path, () => --count === 0 && act()));
  return () => {
    for (const watcher of watchers) watcher.close();
  };
}
