import { cpSync, globSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { comeBack, dede, resultFor, sessionFolder } from "./support/deliveries.ts";
import { startWorld } from "./support/world.ts";

/** Written by version 0.2.0, whose master was then killed. Later ones must open it, so never change it. */
const SAMPLE = join(import.meta.dirname, "fixtures/formats/0.2.0");
const SESSION = "01a2e300-0000-7000-8000-000000000002";

test("records, inherited messages and snapshots of version 0.2.0 can be listed, gone on from and undone", async () => {
  const world = await startWorld({ git: true, files: { "a.txt": "alpha\nbeta\n" }, args: ["--session-id", SESSION] });
  const { pi, sandbox } = world;
  await pi.prompt("MASTER");
  const folder = await sessionFolder(world);
  await comeBack(world, "quit", () => {
    cpSync(join(SAMPLE, "session"), folder, { recursive: true });
    cpSync(join(SAMPLE, "work"), join(folder, "../../work", SESSION), { recursive: true });
    cpSync(join(SAMPLE, "pi-sessions"), join(sandbox.root, "moved"), { recursive: true });
    for (const file of globSync(join(folder, "*/child.json"))) {
      const record = JSON.parse(readFileSync(file, "utf8"));
      record.session.file = join(sandbox.root, "moved", basename(record.session.file));
      writeFileSync(file, JSON.stringify(record));
    }
  });

  expect(await resultFor(world, "Stall.")).toMatchObject({ status: "failed", toolCalls: 1 });
  expect((await dede(world, "list")).match(/^\w+(?= \(dede_)/gm)).toEqual(["fork", "writer", "later", "cut"]);
  expect(await dede(world, "read writer")).toMatch(/1 file \+1 -0: a.txt\ncommands: .*false: exit 1\n> Changed/);

  await world.delegate({ startFrom: "fork", goal: "Say it." }, { runtime: "in-process" });
  expect(JSON.stringify(world.childRequests().at(-1).messages)).toMatch(/swordfish.*Answer to: Remember it/);

  const asked = world.pi.waitFor(({ method }) => method === "confirm");
  const undone = dede(world, "undo writer");
  world.pi.answer({ type: "extension_ui_response", id: (await asked).id, confirmed: true });
  await undone;
  expect(readFileSync(join(sandbox.project, "a.txt"), "utf8")).toBe("alpha\n");
});
