import { chmodSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { piCommand } from "../scripts/harness/pi.ts";
import { meter } from "./support/forks.ts";
import { startWorld, type World } from "./support/world.ts";

async function doctor({ pi }: World): Promise<string> {
  await pi.prompt("/dede doctor");
  return String(pi.notices.at(-1));
}

test("the doctor names the Pi, the files that apply and each profile's model, and foretells a fork", async () => {
  const world = await startWorld({
    config: {
      maxConcurrent: 2,
      maxCost: { lane: 0.5 },
      profiles: {
        scout: { model: "anth/cheap:high" },
        reviewer: { model: "resp/cheap", contextMode: "auto" },
        custom: { contextMode: "isolated" },
      },
    },
    files: {
      ".pi/pi-dede.json": '{ "maxConcurrent": 1 }',
      "node_modules/@some/guard/src/index.ts": `export default (pi) => pi.on("tool_call", () => {});`,
    },
    args: ["-e", "node_modules/@some/guard/src/index.ts"],
  });
  const { agentDir, project } = world.sandbox;
  const report = await doctor(world);
  expect(report).toMatch(/^Pi \d+\.\d+\.\d+\. /);
  expect(report).toContain(realpathSync(piCommand()[1]));
  expect(report).toContain(`${agentDir}/pi-dede.json applies`);
  expect(report).toContain(`${project}/.pi/pi-dede.json is ignored until you trust`);
  expect(report).toContain("guarded by: @some/guard\n");
  expect(report).toContain("At most 2 children at once, $0.50 a lane.");
  for (const line of [
    "scout: anth/cheap (configured), thinking high; would not fork: it names a model.",
    "reviewer: resp/cheap (configured), thinking medium; would not fork: the conversation has about",
    "worker: anth/main (the master's), thinking medium; would not fork: the conversation has about",
    "custom: anth/main (the master's), thinking low; would not fork: it is set to isolated.",
  ])
    expect(report).toContain(line);
  expect([world.model.requests, world.strays()]).toEqual([[], []]);

  meter(world, "cache");
  await world.pi.prompt(`MASTER ${"history ".repeat(4000)}`);
  expect(await doctor(world)).toMatch(
    /reviewer: anth\/main .*\n.*worker: .*would fork now: \d+ tokens, billed as about \d+/,
  );
  const { results } = await world.delegate(
    { id: "check", profile: "worker", goal: "Confirm" },
    { runtime: "in-process" },
  );
  expect(results[0]?.contextMode).toBe("fork");
});

test("the doctor reports missing programs, a wrong model and a broken file, and goes on after each", async () => {
  const world = await startWorld({
    config: { profiles: { scout: { model: "anth/chaep", contextMode: "isolated" } } },
    files: { ".pi/pi-dede.json": '{ "maxConcurrent": 1 }' },
    args: ["--approve"],
    env: { PATH: "/nonexistent" },
  });
  const { agentDir, project, write } = world.sandbox;
  const report = await doctor(world);
  expect(report).toContain(`${project}/.pi/pi-dede.json applies`);
  expect(report).toMatch(/scout: .*"anth\/chaep" is unknown.*anth\/cheap/);
  expect(report).toContain("custom: anth/main");
  expect(report.match(/^Missing \w+/gm)).toEqual(["Missing rg", "Missing fd", "Missing git", "Missing ps"]);

  // Pi keeps the programs that it has downloaded here.
  chmodSync(write(join(agentDir, "bin", "rg"), ""), 0o755);
  write(".pi/pi-dede.json", '{ "modle": 1 }');
  const broken = await doctor(world);
  expect(broken).toMatch(/Calls will fail: .*\.pi\/pi-dede\.json[\s\S]*modle/);
  expect(broken.match(/^Missing \w+/gm)).toEqual(["Missing fd", "Missing git", "Missing ps"]);
});
