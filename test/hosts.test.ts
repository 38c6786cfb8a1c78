import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { extensionEntry, piCommand, runPi } from "../scripts/harness/pi.ts";
import { repository } from "../scripts/harness/places.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { isFromMaster, RELOAD_COMMAND, startWorld, type World } from "./support/world.ts";

const piRoot = piCommand()[1].replace(/\/dist\/.*/, "");
const lane = { contextMode: "isolated", goal: "go" };

/** Changes the scripted provider in the person's models.json, and starts the master again. */
async function withProvider(world: World, change: (provider) => void) {
  const file = join(world.sandbox.agentDir, "models.json");
  const catalogue = JSON.parse(readFileSync(file, "utf8"));
  change(catalogue.providers.anth);
  world.sandbox.write(file, JSON.stringify(catalogue));
  await world.pi.stop();
  await world.start();
}

test("the guard of a program that embeds Pi holds in its children, and a pane, which could not load it, is refused", async () => {
  const world = await startWorld({ files: { "private.txt": "private" } });
  world.child = byGoal({ go: [use("read", { path: "private.txt" }), echoTools] });
  const runtimes = ["process", "in-process", "pane"];
  for (const runtime of runtimes)
    world.masterReplies.push(use("dede_delegate", { objective: "Test", runtime, agents: [lane] }), "Noted.");
  const program = [join(import.meta.dirname, "fixtures/embedding-program.mjs"), join(piRoot, "dist/index.js")];
  const { project: cwd, env } = world.sandbox;
  await promisify(execFile)(process.execPath, [...program, extensionEntry, ...runtimes.map(() => "MASTER")], {
    cwd,
    env,
  });
  expect(world.masterRequests().flatMap(({ toolResults }) => toolResults.map(({ text }) => text))).toEqual([
    expect.stringContaining("> Embedded."),
    expect.stringContaining("> Embedded."),
    expect.stringContaining("which a pane cannot load"),
  ]);
});

test("an older Pi is told which version it needs, and is offered no tool", async () => {
  const world = await startWorld();
  const older = join(world.sandbox.root, "older-pi");
  mkdirSync(older);
  for (const name of readdirSync(piRoot))
    if (name !== "package.json") symlinkSync(join(piRoot, name), join(older, name));
  const manifest = JSON.parse(readFileSync(join(piRoot, "package.json"), "utf8"));
  world.sandbox.write(join(older, "package.json"), JSON.stringify({ ...manifest, version: "1.9.0" }));
  const { stderr } = await runPi(world.sandbox, ["-e", extensionEntry, "-p", "MASTER"], {
    env: { PI_PACKAGE_DIR: older },
  });
  expect(stderr).toContain("it needs Pi 1.9.1 or newer, and this is 1.9.0");
  expect(world.masterRequests()[0].tools).not.toContain("dede_delegate");
});

test("a package that is both installed and named with -e serves once, also after a reload", async () => {
  const world = await startWorld({ settings: { packages: [repository] }, installed: { "reload.ts": RELOAD_COMMAND } });
  await world.pi.prompt("/reload-now");
  expect((await world.delegate(lane, { runtime: "in-process" })).status).toBe("succeeded");
  expect(world.pi.stderr).toBe("");
});

test("a call fails clearly while the package's folder or the project's is away, and the next one works", async () => {
  const world = await startWorld();
  const { root, project } = world.sandbox;
  const copy = join(root, "copy");
  cpSync(join(repository, "src"), join(copy, "src"), { recursive: true });
  cpSync(join(repository, "package.json"), join(copy, "package.json"));
  symlinkSync(join(repository, "node_modules"), join(copy, "node_modules"));
  await world.pi.stop();
  await world.start({ extensions: [copy] });

  renameSync(copy, `${copy}-away`);
  expect((await world.delegate(lane)).isError).toBe(true);
  renameSync(`${copy}-away`, copy);
  expect((await world.delegate(lane)).status).toBe("succeeded");

  rmSync(project, { recursive: true });
  expect((await world.delegate(lane)).text).toContain(`the project's folder ${project} no longer exists`);
});

test("an error keeps a placeholder key and an ordinary value readable, and hides a real secret", async () => {
  const env = { STAGE: "production", SERVICE_TOKEN: "hush-hush" };
  const world = await startWorld({ config: { profiles: { custom: { env } } } });
  await withProvider(world, (provider) => Object.assign(provider, { apiKey: "ollama" }));
  world.child = () => ({ error: { status: 400, message: "ollama in production refused hush-hush" } });
  const { results } = await world.delegate(lane, { runtime: "in-process" });
  expect(results[0].errorMessage).toContain("ollama in production refused [hidden]");
});

test("a child's cache is not kept warm, though its master's is", async () => {
  // A request with a thinking budget cannot be replayed.
  const world = await startWorld({ args: ["--thinking", "off"] });
  // Pi then warms about once a second.
  await withProvider(world, ({ models }) => Object.assign(models[0], { promptCache: { short: 11 } }));
  const usage = { input: 0, cacheRead: 150_000 };
  const childAsked = Promise.withResolvers<number>();
  world.child = () => {
    childAsked.resolve(world.masterRequests().length);
    return { ...use("bash", { command: "sleep 600" }), usage };
  };
  const call = use("dede_delegate", {
    objective: "Test",
    runtime: "in-process",
    agents: [{ ...lane, profile: "worker", thinking: "off" }],
  });
  world.masterReplies.push("Hello.", { ...call, usage }, ...Array(20).fill({ text: ".", usage }));
  await world.pi.prompt("MASTER hello");
  void world.pi.prompt("MASTER delegate").catch(() => {});
  const before = await childAsked.promise;
  await world.model.waitFor((request) => isFromMaster(request) && world.masterRequests().length >= before + 3);
  expect(world.childRequests()).toHaveLength(1);
});
