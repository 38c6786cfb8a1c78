// Puts real masters through faults: npm run soak -- [--seed S] [--lanes N] [--kills N] [--restarts N] [--writers N]
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { soak } from "./soak.ts";

const PARTS = ["lanes", "kills", "restarts", "writers"] as const;

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(randomInt(1e6)) },
    lanes: { type: "string", default: "300" },
    kills: { type: "string", default: "100" },
    restarts: { type: "string", default: "25" },
    writers: { type: "string", default: "25" },
  },
});
if (!PARTS.every((part) => /^\d+$/.test(values[part]))) {
  const sizes = PARTS.map((part) => `[--${part} N]`).join(" ");
  console.error(`Usage: npm run soak -- [--seed S] ${sizes}. A size of 0 leaves that part out.`);
  process.exit(2);
}

for (const part of PARTS) {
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
