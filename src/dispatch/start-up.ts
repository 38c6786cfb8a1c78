import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { SessionStartEvent } from "@earendil-works/pi-coding-agent";
import type { Master } from "../host/master.ts";
import { Lease } from "../processes/lease.ts";
import { readRecord } from "../storage/child-record.ts";
import { PaneFolder } from "../storage/pane-folder.ts";
import { pathsIn } from "../storage/paths.ts";
import { livePanesIn } from "../storage/retention.ts";
import { measureCutOffTurns, repairTree, storesApplying } from "../work/repair.ts";
import { siteOf } from "../work/site.ts";

const REPAIR_PATIENCE_SECONDS = 10;

/** Tells the person of this project's panes that this session cannot reach. */
export function surveyProject(master: Master, { reason, previousSessionFile }: SessionStartEvent): void {
  const live: string[] = [];
  for (const folder of pathsIn(dirname(master.sessionFolder)).filter((each) => each !== master.sessionFolder)) {
    const id = basename(folder);
    const names = livePanesIn(folder).flatMap(({ path }) => readRecord(path)?.id ?? []);
    if (names.length > 0) live.push(`${names.join(", ")} (pi --session ${id})`);
    const wasLeft = (reason === "new" || reason === "fork") && previousSessionFile?.includes(id);
    if (wasLeft && pathsIn(folder).some((child) => existsSync(new PaneFolder(child).inbox)))
      master.tell(`The last session's panes are closed, and their results are kept. To get back: pi --session ${id}`);
  }
  if (live.length > 0 && reason !== "reload") master.tell(`Live panes of other sessions: ${live.join("; ")}`);
}

/** A Pi that was killed may have left the person's tree half changed, or a writer unmeasured. */
export async function repairProject(master: Master): Promise<void> {
  const site = siteOf(master);
  if (storesApplying(site).length === 0) return measureCutOffTurns(site);
  const ticket = { name: `Pi process ${process.pid}`, patienceSeconds: REPAIR_PATIENCE_SECONDS, onWait: () => {} };
  const repairs = await new Lease(() => site.leaseFolder).hold(ticket, master.ended, () => repairTree(site));
  for (const repair of repairs) master.tell(repair, "warning");
}
