import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { makeScratchFolder } from "../scripts/harness/places.ts";

test.each(["writeWhole", "writeWholeSync"])("%s keeps the old file if only part of the new one fits", (name) => {
  const folder = makeScratchFolder("dede-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "file");
  writeFileSync(file, "old");
  const source = new URL("../src/storage/whole-file.ts", import.meta.url);
  // Without a listener, the limit's signal would end the process.
  const script = `process.on("SIGXFSZ", () => {});
    await (await import(process.argv[1])).${name}(process.argv[2], "new".repeat(5000))`;
  const command = [process.execPath, "--input-type=module", "-e", script, source.href, file];
  const { stderr } = spawnSync("/bin/sh", ["-c", 'ulimit -f 4 && exec "$@"', "sh", ...command], { encoding: "utf8" });
  expect(stderr).toContain("EFBIG");
  expect([readdirSync(folder), readFileSync(file, "utf8")]).toEqual([["file"], "old"]);
});
