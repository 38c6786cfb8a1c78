import { Findings } from "./findings.ts";
import { soakKills } from "./kills.ts";
import { soakLanes } from "./lanes.ts";

const PARTS = { lanes: soakLanes, kills: soakKills };

/** Runs one part. Whatever stops it early is one more fault. */
export async function soak(part: keyof typeof PARTS, size: number, seed: string) {
  const findings = new Findings();
  await PARTS[part](seed, size, findings).catch((error) => findings.check(false, String(error)));
  return findings;
}
