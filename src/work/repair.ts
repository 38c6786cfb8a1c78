import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { lazily } from "../host/lazily.ts";
import { attempt } from "../processes/timing.ts";
import { applyJournal, pathsIn } from "../storage/paths.ts";
import { writeAddendum } from "./addendum.ts";
import type { Site } from "./site.ts";
import { Trail } from "./trail.ts";

/** The journal of a pane that was killed stays until the next repair. */
const APPLY_PATIENCE_MS = 5000;

/** A crash in any session leaves its marks on the same tree. */
const allStores = ({ storeFolder }: Site): string[] => pathsIn(dirname(storeFolder));

/** The stores that are writing to the tree, or were killed while they did. */
export const storesApplying = (site: Site): string[] =>
  allStores(site).filter((store) => existsSync(applyJournal(store)));

/** An edit reads a file and writes it back, and would drop a change that landed in between. */
export async function afterApplying(site: Site): Promise<void> {
  const end = performance.now() + APPLY_PATIENCE_MS;
  // A pane may be the one that applies, and there is no event for that.
  while (storesApplying(site).length > 0 && performance.now() < end) await pause(10);
}

/** Measures the turns of writers that were killed. The sooner it is done, the less later work is in the way. */
export async function measureCutOffTurns(site: Site): Promise<void> {
  for (const trail of allStores(site).flatMap((storeFolder) => Trail.allIn({ ...site, storeFolder }))) {
    try {
      if (!trail.isAbandoned) continue;
      const { credit } = await lazily(() => import("./credit.ts"));
      writeAddendum(trail.folder, (await credit(trail)).spans);
    } catch {
      // That turn has no measured change, and must not hold up every later writer.
    }
    attempt(() => trail.remove());
  }
}

/** Takes back whatever a crash left half applied, and says what that was. Call it while holding the writer lease. */
export async function repairTree(site: Site): Promise<string[]> {
  const repairs: string[] = [];
  for (const store of storesApplying(site)) {
    const { recover } = await lazily(() => import("../changes/apply.ts"));
    repairs.push((await recover(store)) ?? "");
  }
  await measureCutOffTurns(site);
  return repairs.filter(Boolean);
}
