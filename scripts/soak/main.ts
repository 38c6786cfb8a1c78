// Puts one real master through faults: npm run soak -- [--seed S] [--lanes N] [--kills N]. Linux only.
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { soak } from "./soak.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(randomInt(1e6)) },
    lanes: { type: "string", default: "300" },
    kills: { type: "string", default: "100" },
  },
});
if (![values.lanes, values.kills].every((size) => /^\d+$/.test(size))) {
  console.error("Usage: npm run soak -- [--seed S] [--lanes N] [--kills N]. A size of 0 leaves that part out.");
  process.exit(2);
}

for (const part of ["lanes", "kills"] as const) {
  const size = Number(values[part]);
  if (size === 0) continue;
  console.log(`--seed ${values.seed} --${part} ${size}`);
  const startedAt = performance.now();
  const { counts, faults } = await soak(part, size, values.seed);
  for (const name of Object.keys(counts).sort()) console.log(`  ${name}: ${counts[name]}`);
  for (const fault of faults) console.log(`  FAULT in ${fault}`);
  console.log(
    `  ${faults.length > 0 ? "Failed" : "Held"} after ${Math.round((performance.now() - startedAt) / 1000)} s`,
  );
  if (faults.length > 0) process.exitCode = 1;
}
