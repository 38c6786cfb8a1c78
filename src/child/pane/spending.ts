import { dirname, join } from "node:path";
import { costOf } from "../../contract/usage.ts";
import { attempt } from "../../processes/timing.ts";
import { SavedChild } from "../../storage/journal/saved-child.ts";
import type { PaneFolder } from "../../storage/pane-folder.ts";
import { isHandle, namesIn } from "../../storage/paths.ts";
import { type Cap, nearestCap } from "../../turn/cost-cap.ts";

/** Holds a pane's turns against the person's limits. The master may be gone, so it reads every child's journal itself. */
export class PaneSpending {
  readonly #folder: PaneFolder;
  readonly #children = new Map<string, SavedChild>();

  constructor(folder: PaneFolder) {
    this.#folder = folder;
  }

  capAt(turnCost: number): Cap | undefined {
    return nearestCap(this.#folder.costLimits(), turnCost, () => this.#sessionCost());
  }

  #sessionCost(): number {
    const sessionFolder = dirname(this.#folder.path);
    let total = 0;
    for (const handle of namesIn(sessionFolder).filter(isHandle)) {
      const child = this.#children.get(handle) ?? new SavedChild(join(sessionFolder, handle), { cursor: 0, turns: [] });
      this.#children.set(handle, child);
      attempt(() => child.catchUp());
      const { turns, open } = child.state;
      total += turns.reduce((sum, { cost }) => sum + cost, costOf(open?.report.usageByModel ?? {}));
    }
    return total;
  }
}
