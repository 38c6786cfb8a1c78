// Measures pi-dede beside its peers: npm run bench -- [--only <section>,...] [--runs N] [--quick]
import { availableParallelism, loadavg } from "node:os";
import { parseArgs } from "node:util";
import { bill } from "./bill.ts";
import { everyone } from "./contenders.ts";
import { costs } from "./costs.ts";
import { footprint } from "./footprint.ts";
import { fork } from "./fork.ts";
import { guards } from "./guards.ts";
import { closeLatestMaster, withMaster } from "./master.ts";
import { overhead, packages } from "./overhead.ts";
import { Report, targetTable } from "./report.ts";
import { turns } from "./turns.ts";
import { wake } from "./wake.ts";
import { width } from "./width.ts";
import { workflows } from "./workflows.ts";
import { writers } from "./writers.ts";

const UNTIMED = { bill, costs, fork };
const SECTIONS = { ...UNTIMED, overhead, packages, footprint, guards, writers, workflows, wake, turns, ...width };

const { values } = parseArgs({
  options: { runs: { type: "string" }, only: { type: "string" }, quick: { type: "boolean", default: false } },
});
const runs = Number(values.runs ?? (values.quick ? 1 : 5));
const names = Object.keys(SECTIONS);
const sectionsCalled = (wanted: string) => names.filter((name) => name === wanted || name.startsWith(`${wanted}-`));
const wanted = values.only?.split(",").map(sectionsCalled) ?? [names];
if (!Number.isInteger(runs) || runs < 1 || wanted.some(({ length }) => length === 0)) {
  console.error("Usage: npm run bench -- [--only <section>,...] [--runs N] [--quick]");
  console.error(`Sections: ${names.join(", ")}. "width" is all of its kind.`);
  process.exit(2);
}
const chosen = Object.entries(SECTIONS).filter(([name]) => wanted.flat().includes(name));

// An interrupted run leaves no process, and its exit handlers remove the large folders.
for (const signal of ["SIGINT", "SIGTERM"])
  process.on(signal, () => closeLatestMaster().finally(() => process.exit(1)));

console.log(
  `# Benchmark\n\nNode ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]} at the start.`,
);
console.log(
  "Figures are medians. The model is scripted. `process`, `in-process` and `pane` are pi-dede's runtimes, and `pi-dede` is a call that names none.",
);
if (values.quick)
  console.log("**A quick run, on small sizes. It shows that the cases work, and its verdicts do not count.**");

// Pi compiles an extension on its first use, and a user's cache is warm.
if (!values.quick && chosen.some(([name]) => !(name in UNTIMED)))
  for (const contender of everyone) await withMaster(contender, ({ delegate }) => delegate(1));

const targets: string[][] = [];
const failed: string[] = [];
for (const [name, measure] of chosen) {
  const startedAt = performance.now();
  const report = new Report(runs, values.quick);
  await measure(report).catch((error) => report.failures.push(String(error)));
  console.log(`\n## ${name} (took ${Math.round((performance.now() - startedAt) / 1000)} s)\n\n${report}`);
  targets.push(...report.targets.map(([row, ...rest]) => [`${name}: ${row}`, ...rest]));
  if (report.failures.length > 0) failed.push(name);
}

const unmet = targets.filter((target) => target.at(-1) !== "met");
console.log(`\n## In all\n\n${targets.length - unmet.length} of ${targets.length} targets are met.`);
if (unmet.length > 0) console.log(`\n${targetTable(unmet)}`);
if (failed.length > 0) {
  console.log(`\n**A case failed in: ${failed.join(", ")}.**`);
  process.exitCode = 1;
}
