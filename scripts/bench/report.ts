/** Values by the name of their measure, which ends with its unit. */
export type Figures = Record<string, number>;

interface Column {
  name: string;
}

type Cell = [measure: string, column: Column];

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export const format = (value: number) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

const table = ([head = [], ...rows]: string[][]) =>
  [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");

export const targetTable = (rows: string[][]) => table([["Measure", "Of", "Target", "Measured", "Verdict"], ...rows]);

/** One section's samples and targets. */
export class Report {
  readonly failures: string[] = [];
  readonly targets: string[][] = [];
  readonly notes: string[] = [];
  readonly runs: number;
  /** Sizes are then cut down, which shows that the cases work and no more. */
  readonly isQuick: boolean;
  readonly #samples = new Map<string, Map<Column, number[]>>();

  constructor(runs: number, isQuick: boolean) {
    this.isQuick = isQuick;
    this.runs = runs;
  }

  /** Contenders take turns, and each run starts with a different one, so that drift favours nobody. */
  async sample<Each extends Column>(
    contenders: Each[],
    measure: (each: Each) => Promise<Figures>,
    maxRuns = this.runs,
  ) {
    for (let run = 0; run < Math.min(this.runs, maxRuns); run++) {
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
    const row = this.#samples.get(measure) ?? new Map<Column, number[]>();
    this.#samples.set(measure, row.set(contender, [...(row.get(contender) ?? []), value]));
  }

  value([measure, contender]: Cell) {
    return median(this.#samples.get(measure)?.get(contender) ?? []);
  }

  /** Adds a row of the medians of `measure` less `floor`, and gives its name. */
  net(measure: string, columns: Column[], floor: number) {
    const name = measure.replace(/ \(ms\)$/, ", less the requests (ms)");
    for (const column of columns) {
      const rest = this.value([measure, column]) - floor;
      // Only noise can put a figure under its floor, and that must not pass for a target met.
      this.add([name, column], rest > 0 ? rest : Number.NaN);
    }
    return name;
  }

  /** `cell` must be at most `limit` times `base`. */
  ratio(cell: Cell, limit: number, base: Cell) {
    const ratio = this.value(cell) / this.value(base);
    const against = base[1] === cell[1] ? base[0] : base[1].name;
    this.#target(cell, `≤ ${format(limit)}× ${against}`, ratio, "×", ratio <= limit);
  }

  bound(cell: Cell, relation: "≤" | "=" | ">", limit: number) {
    const value = this.value(cell);
    const isMet = { "≤": value <= limit, "=": value === limit, ">": value > limit }[relation];
    this.#target(cell, `${relation} ${format(limit)}`, value, "", isMet);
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
      ...(this.targets.length > 0 ? [targetTable(this.targets)] : []),
      ...this.notes,
      ...this.failures.map((failure) => `**Failed.** ${failure}`),
    ].join("\n\n");
  }

  #target([measure, { name }]: Cell, target: string, value: number, unit: string, isMet: boolean) {
    const outcome = Number.isNaN(value)
      ? ["", "**not measured**"]
      : [format(value) + unit, isMet ? "met" : "**missed**"];
    this.targets.push([measure, name, target, ...outcome]);
  }
}
