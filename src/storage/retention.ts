import { existsSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { UNUSED_DAYS } from "../contract/limits.ts";
import { lockHolder } from "../processes/lock.ts";
import { PaneFolder } from "./pane-folder.ts";
import {
  copiesFolder,
  isHandle,
  lookupFolder,
  namesIn,
  pathsIn,
  prefixFile,
  projectsFolder,
  unlandedMarker,
} from "./paths.ts";

const DAY_MS = 24 * 60 * 60 * 1000;

const isUnused = (path: string): boolean =>
  Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > UNUSED_DAYS * DAY_MS;
const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

export const livePanesIn = (sessionFolder: string): PaneFolder[] =>
  namesIn(sessionFolder)
    .filter(isHandle)
    .map((handle) => new PaneFolder(join(sessionFolder, handle)))
    .filter((pane) => pane.liveness() !== "dead");

/** A copy with unlanded work stays, and so do the snapshots that it borrows from. */
async function tidyStore(store: string): Promise<void> {
  const copies = pathsIn(copiesFolder(store)).filter((path) => statSync(path).isDirectory());
  const holdsWork = (copy: string): boolean => existsSync(unlandedMarker(copy)) && existsSync(join(copy, "tree"));
  const spent = copies.filter((copy) => !holdsWork(copy) && isUnused(copy));
  const isSpent = spent.length === copies.length && [store, ...pathsIn(store)].every(isUnused);
  for (const path of isSpent ? [store] : spent) await remove(path);
}

async function tidySession(folder: string): Promise<void> {
  const unused = [prefixFile(folder), lookupFolder(folder)].filter((path) => existsSync(path) && isUnused(path));
  if (unused.length === 0 || lockHolder(join(folder, "owner")) || livePanesIn(folder).length > 0) return;
  for (const path of unused) await remove(path);
}

/** Removes what can be big and has not been used for a long time. Records, sessions and answers are never removed. */
export async function tidyStorage(agentDir: string): Promise<void> {
  for (const project of pathsIn(projectsFolder(agentDir))) {
    for (const store of pathsIn(join(project, "work"))) await tidyStore(store).catch(() => {});
    for (const session of pathsIn(join(project, "sessions"))) await tidySession(session).catch(() => {});
  }
}
