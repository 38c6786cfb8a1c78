import { globSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";

/** The way of a call, from the top. Each imports only from those after it. */
const LAYERS =
  `pi-dede index.ts extension.ts tools workflow dispatch background delegation runners lending plan child work
  ui report config host changes storage turn processes contract text`.split(/\s+/);

const source = join(import.meta.dirname, "../src");
const imports = new Map(
  globSync("**/*.{ts,js}", { cwd: source }).map((file) => {
    const paths = readFileSync(join(source, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g);
    return [file, [...paths].map(([, path]) => posix.join(posix.dirname(file), path))];
  }),
);
const layerOf = (file: string) => LAYERS.indexOf(file.split("/")[0]);

test("each folder of the source imports only from the layers below it", () => {
  expect([...imports.keys()].filter((file) => layerOf(file) < 0)).toEqual([]);
  const upward = [...imports].flatMap(([file, targets]) =>
    targets.filter((target) => layerOf(target) < layerOf(file)).map((target) => `${file} imports ${target}`),
  );
  expect(upward).toEqual([]);
});

test("no file imports itself, however indirectly, not even for a type", () => {
  const left = new Map(imports);
  for (let size = Number.POSITIVE_INFINITY; left.size < size; ) {
    size = left.size;
    const imported = new Set([...left.values()].flat());
    for (const [file, targets] of left)
      if (!imported.has(file) || !targets.some((target) => left.has(target))) left.delete(file);
  }
  expect([...left.keys()]).toEqual([]);
});
