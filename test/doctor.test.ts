import { join } from "node:path";
import { expect, test } from "vitest";
import { piCommand } from "../scripts/harness/pi.ts";
import { startWorld, type World } from "./support/world.ts";

async function doctor({ pi }: World): Promise<string> {
  await pi.prompt("/dede doctor");
  return String(pi.notices.at(-1));
}

test("the doctor names the Pi, the files that apply and each profile's model, and foretells a fork", async () => {
  const world = await startWorld({
    config: {
      maxConcurrent: 2,
      profiles: { scout: { model: "anth/cheap", contextMode: "isolated" }, reviewer: { model: "resp/cheap" } },
    },
    files: { ".pi/pi-dede.json": '{ "maxConcurrent": 1 }' },
  });
  const { agentDir, project } = world.sandbox;
  const report = await doctor(world);
  expect(report).toMatch(/^Pi \d+\.\d+\.\d+\. /);
  expect(report).toContain(piCommand().join(" "));
  expect(report).toContain(`${agentDir}/pi-dede.json applies`);
  expect(report).toContain(`${project}/.pi/pi-dede.json is ignored, because you have not trusted`);
  expect(report).toContain("At most 2 children");
  expect(report).toMatch(/scout: anth\/cheap, thinking low; would not fork/);
  expect(report).toMatch(/reviewer: anth\/main, .*; resp\/cheap when a call asks for isolated/);
  expect(report).toMatch(/worker: anth\/main, thinking medium; would not fork: \w+/);
  expect([world.model.requests, world.strays()]).toEqual([[], []]);

  await world.pi.prompt(`MASTER ${"history ".repeat(4000)}`);
  expect(await doctor(world)).toMatch(/worker: .*would fork now/);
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
  expect(report.match(/^Missing \w+/gm)).toEqual(["Missing rg", "Missing fd", "Missing ps"]);

  // Pi keeps the programs that it has downloaded here.
  write(join(agentDir, "bin", "rg"), "");
  write(".pi/pi-dede.json", '{ "modle": 1 }');
  const broken = await doctor(world);
  expect(broken).toMatch(/Calls will fail: .*\.pi\/pi-dede\.json[\s\S]*modle/);
  expect(broken.match(/^Missing \w+/gm)).toEqual(["Missing fd", "Missing ps"]);
});
