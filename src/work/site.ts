import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { findRepository, topFolderOf } from "../changes/repository.ts";
import type { Snapshots } from "../changes/snapshots.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import { applyJournal, leaseFolder, pathsIn, workFolder } from "../storage/paths.ts";

/** The person's tree, and where our files about it are. A pane keeps this, since it outlives its master. */
export const Site = Type.Object({
  /** The master's folder, as a real path. */
  cwd: Type.String(),
  /** The repository's top folder, or outside git `cwd`. */
  tree: Type.String(),
  leaseFolder: Type.String(),
  /** This session's snapshots and private copies. */
  storeFolder: Type.String(),
});
export type Site = Static<typeof Site>;

export function siteOf({ agentDir, realCwd: cwd, session }: Master): Site {
  const tree = topFolderOf(cwd) ?? cwd;
  return {
    cwd,
    tree,
    leaseFolder: leaseFolder(agentDir, tree),
    storeFolder: join(workFolder(agentDir, tree), session.sessionId),
  };
}

/** A store's later snapshots are faster than its first, so the last one is kept. */
let latest: { key: string; snapshots: Snapshots } | undefined;

/** Throws, with the cause, where there is no repository or no git. */
export async function snapshotsAt({ cwd, storeFolder }: Site): Promise<Snapshots> {
  const key = `${cwd}\0${storeFolder}`;
  if (latest?.key === key) return latest.snapshots;
  const [repository, { Snapshots }] = await Promise.all([
    findRepository(cwd),
    lazily(() => import("../changes/snapshots.ts")),
  ]);
  if (latest?.key !== key) latest = { key, snapshots: new Snapshots(repository, storeFolder) };
  return latest.snapshots;
}

/** The stores, of any session, that are writing to the tree or were killed while they did. */
export const storesApplying = ({ storeFolder }: Site): string[] =>
  pathsIn(join(storeFolder, "..")).filter((store) => existsSync(applyJournal(store)));

/** Takes back whatever a crash left half applied, and says what that was. Call it while holding the writer lease. */
export async function repairTree(site: Site): Promise<string[]> {
  const repairs: string[] = [];
  for (const store of storesApplying(site)) {
    const { recover } = await lazily(() => import("../changes/apply.ts"));
    repairs.push((await recover(store)) ?? "");
  }
  return repairs.filter(Boolean);
}
