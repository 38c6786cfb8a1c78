import type { Contender } from "./contenders.ts";

/** Values by the name of their measure, which ends with its unit. */
export type Figures = Record<string, number>;

type Cell = [measure: string, contender: Contender];

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

const format = (value: number) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

const table = ([head = [], ...rows]: string[][]) =>
  [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");

/** One section's samples and targets. */
export class Report {
  readonly failures: string[] = [];
  readonly notes: string[] = [];
  readonly runs: number;
  readonly #samples = new Map<string, Map<Contender, number[]>>();
  readonly #targets: string[][] = [];

  constructor(runs: number) {
    this.runs = runs;
  }

  /** Contenders take turns, and each run starts with a different one, so that drift favours nobody. */
  async sample(contenders: Contender[], measure: (contender: Contender) => Promise<Figures>, runs = this.runs) {
    for (let run = 0; run < runs; run++) {
      const first = run % contenders.length;
      for (const contender of [...contenders.slice(first), ...contenders.slice(0, first)]) {
        try {
          for (const [name, value] of Object.entries(await measure(contender))) this.add([name, contender], value);
        } catch (error) {
          this.failures.push(`${contender.name}: ${String(error).replaceAll("\n", " ")}`);
        }
      }
    }
  }

  add([measure, contender]: Cell, value: number) {
    const row = this.#samples.get(measure) ?? new Map<Contender, number[]>();
    this.#samples.set(measure, row.set(contender, [...(row.get(contender) ?? []), value]));
  }

  value([measure, contender]: Cell) {
    return median(this.#samples.get(measure)?.get(contender) ?? []);
  }

  /** `cell` must be at most `limit` times `base`. */
  ratio(cell: Cell, limit: number, base: Cell) {
    const ratio = this.value(cell) / this.value(base);
    const against = base[1] === cell[1] ? base[0] : base[1].name;
    this.#target(cell, `≤ ${format(limit)}× ${against}`, ratio, "×", ratio <= limit);
  }

  bound(cell: Cell, relation: "≤" | "=", limit: number) {
    const value = this.value(cell);
    this.#target(cell, `${relation} ${format(limit)}`, value, "", relation === "=" ? value === limit : value <= limit);
  }

  toString() {
    const rows = [...this.#samples];
    const columns = [...new Set(rows.flatMap(([, row]) => [...row.keys()]))];
    const figures = rows.map(([measure, row]) => [
      measure,
      ...columns.map((contender) => (row.has(contender) ? format(this.value([measure, contender])) : "")),
      String(Math.min(...[...row.values()].map(({ length }) => length))),
    ]);
    return [
      table([["Measure", ...columns.map(({ name }) => name), "Samples"], ...figures]),
      table([["Measure", "Of", "Target", "Measured", "Verdict"], ...this.#targets]),
      ...this.notes,
      ...this.failures.map((failure) => `**Failed.** ${failure}`),
    ].join("\n\n");
  }

  #target([measure, { name }]: Cell, target: string, value: number, unit: string, isMet: boolean) {
    const outcome = Number.isNaN(value)
      ? ["", "**not measured**"]
      : [format(value) + unit, isMet ? "met" : "**missed**"];
    this.#targets.push([measure, name, target, ...outcome]);
  }
}
