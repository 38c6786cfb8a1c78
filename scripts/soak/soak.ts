import { Findings } from "./findings.ts";
import { soakKills } from "./kills.ts";
import { soakLanes } from "./lanes/lanes.ts";
import { soakRestarts } from "./restarts/restarts.ts";
import { soakWriters } from "./writers/writers.ts";

const PARTS = { lanes: soakLanes, kills: soakKills, restarts: soakRestarts, writers: soakWriters };

/** Runs one part. Whatever stops it early is one more fault. */
export async function soak(part: keyof typeof PARTS, size: number, seed: string) {
  const findings = new Findings();
  await PARTS[part](seed, size, findings).catch((error) => findings.check(false, String(error)));
  return findings;
}
