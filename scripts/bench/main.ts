// Measures pi-dede beside its peers: npm run bench -- [--runs N] [--only <section>]. Linux only.
import { availableParallelism, loadavg } from "node:os";
import { parseArgs } from "node:util";
import { everyone } from "./contenders.ts";
import { footprint } from "./footprint.ts";
import { fork } from "./fork.ts";
import { withMaster } from "./master.ts";
import { overhead } from "./overhead.ts";
import { installPeers } from "./peers.ts";
import { Report } from "./report.ts";
import { wake } from "./wake.ts";
import { width } from "./width.ts";
import { workflows } from "./workflows.ts";

const SECTIONS = { overhead, footprint, fork, wake, width, workflows };

const { values } = parseArgs({ options: { runs: { type: "string", default: "5" }, only: { type: "string" } } });
const runs = Number(values.runs);
const chosen = Object.entries(SECTIONS).filter(([name]) => name === (values.only ?? name));
if (!Number.isInteger(runs) || runs < 1 || chosen.length === 0) {
  console.error(`Usage: npm run bench -- [--runs N] [--only ${Object.keys(SECTIONS).join("|")}]`);
  process.exit(2);
}

installPeers();
console.log(
  `# Benchmark\n\nNode ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]} at the start.`,
);
console.log(
  `Figures are medians. The model is scripted. \`process\`, \`in-process\` and \`pane\` are pi-dede's runtimes.`,
);

// Pi compiles an extension on its first use, and a user's cache is warm.
for (const contender of everyone) await withMaster(contender, ({ delegate }) => delegate(1));

for (const [name, measure] of chosen) {
  const startedAt = performance.now();
  const report = new Report(runs);
  await measure(report);
  console.log(`\n## ${name} (took ${Math.round((performance.now() - startedAt) / 1000)} s)\n\n${report}`);
  if (report.failures.length > 0) process.exitCode = 1;
}
