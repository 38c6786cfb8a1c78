// Runs pi-dede beside other people's extensions, and on Pi's compiled binary. Arguments name the cases to run.
import { RUNTIMES } from "../../src/contract/profiles.ts";
import { CASES } from "./cases.ts";
import { runCase } from "./run-case.ts";

const names = [...new Set(CASES.map(({ name }) => name))];
const wanted = process.argv.length > 2 ? process.argv.slice(2) : names;
const unknown = wanted.filter((name) => !names.includes(name));
if (unknown.length > 0) {
  console.error(`There is no case called ${unknown.join(", ")}. The cases are: ${names.join(", ")}.`);
  process.exit(2);
}

const printRow = (name: string, cells: readonly string[]) =>
  console.log([name.padEnd(26), ...cells.map((cell) => cell.padEnd(16))].join("").trimEnd());

const totals = { passed: 0, failed: 0 };
printRow("", RUNTIMES);
for (const name of wanted) {
  const cells = new Map<string, string>();
  const details: string[] = [];
  for (const row of CASES.filter((each) => each.name === name)) {
    const isMoved = row.setups.some(({ needsProcess }) => needsProcess);
    for (const [runtime, faults] of await runCase(row)) {
      const pass = isMoved && runtime === "in-process" ? "ok, as process" : "ok";
      cells.set(runtime, faults.length > 0 ? "FAILED" : pass);
      totals[faults.length > 0 ? "failed" : "passed"]++;
      details.push(...faults.map((fault) => `    ${runtime}: ${fault}`));
    }
  }
  printRow(
    name,
    RUNTIMES.map((runtime) => cells.get(runtime) ?? ""),
  );
  for (const line of details) console.log(line);
}
console.log(`\n${totals.passed} passed, ${totals.failed} failed`);
process.exitCode = totals.failed > 0 ? 1 : 0;
