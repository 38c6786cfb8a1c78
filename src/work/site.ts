import { join } from "node:path";
import { findRepository, topFolderOf } from "../changes/repository.ts";
import type { Snapshots } from "../changes/snapshots.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";
import { leaseFolder, workFolder } from "../storage/paths.ts";

/** The person's tree, and where our files about it are. A pane keeps this, since it outlives its master. */
export interface Site {
  /** The master's folder, as a real path. */
  cwd: string;
  /** The repository's top folder, or outside git `cwd`. */
  tree: string;
  leaseFolder: string;
  /** This session's snapshots and private copies. */
  storeFolder: string;
}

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
