import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, globSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { runPi } from "../scripts/harness/pi.ts";
import type { Sandbox } from "../scripts/harness/sandbox.ts";
import { startWorld, type World } from "./support/world.ts";

const root = resolve(import.meta.dirname, "..");
const run = async (cwd: string, env: NodeJS.ProcessEnv, program: string, ...args: string[]): Promise<string> =>
  (await promisify(execFile)(program, args, { cwd, env })).stdout;

/** What npm needs in a scratch HOME to reach this machine's registry, and to use its cache. */
let npmSettings: NodeJS.ProcessEnv;
beforeAll(async () => {
  const config = JSON.parse(await run(root, process.env, "npm", "config", "list", "--json"));
  const network = Object.entries(process.env).filter(([name]) =>
    /_proxy$|^NODE_EXTRA_CA_CERTS$|^SSL_CERT_/i.test(name),
  );
  const keys = ["userconfig", "globalconfig", "registry", "cache", "cafile", "proxy"].filter((key) => config[key]);
  npmSettings = {
    ...Object.fromEntries([...network, ...keys.map((key) => [`npm_config_${key}`, config[key]])]),
    npm_config_prefer_offline: "true",
    npm_config_update_notifier: "false",
  };
});

/** Git can clone from plain files over HTTP. */
async function serveRepository({ root: scratch, env }: Sandbox): Promise<string> {
  const folder = join(scratch, "origin");
  for (const name of ["package.json", "package-lock.json", "src", "skills"])
    cpSync(join(root, name), join(folder, name), { recursive: true });
  for (const args of ["init", "add --all", "commit --message Release", "repack -d", "update-server-info"])
    await run(folder, env, "git", ...args.split(" "));
  const server = createServer(({ url = "" }, response) => {
    readFile(join(folder, ".git", url.replace(/^\/owner\/pi-dede(\.git)?|\?.*/g, ""))).then(
      (content) => response.end(content),
      () => response.writeHead(404).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/owner/pi-dede.git`;
}

async function expectInstallToWork(world: World, source: string): Promise<void> {
  const { sandbox } = world;
  await world.pi.stop();
  const installed = await runPi(sandbox, ["install", source], { env: npmSettings });
  expect(installed.exitCode, installed.stderr).toBe(0);
  expect(globSync("**/node_modules/{@earendil-works,typebox,vitest}", { cwd: sandbox.agentDir })).toEqual([]);

  const pi = await world.start();
  world.child = ({ toolResults: [read] }) => read?.text ?? { calls: [{ name: "read", args: { path: "note.txt" } }] };
  const { results } = await world.delegate({ id: "note", profile: "scout", goal: "Read the note" });
  expect(results).toMatchObject([{ status: "succeeded", finalText: "Installed." }]);
  expect(world.masterRequests()[0]?.system).toMatch(new RegExp(`<location>${sandbox.agentDir}.*SKILL.md`));
  // Node strips no types under node_modules, where a script's own process must now start.
  const { text } = await world.call("dede_workflow", { name: "review-changes", args: { files: [] } });
  expect(text).toContain("No files differ");
  expect([pi.stderr, ...pi.notices]).toEqual(["", expect.stringContaining("Delegated to 1 child")]);
}

const startBareWorld = () =>
  startWorld({
    extensions: [],
    git: true,
    files: { "note.txt": "Installed." },
    settings: { defaultTools: ["+dede_workflow"] },
  });

test("the packed package holds only what users need, and works with no warning", { timeout: 240_000 }, async () => {
  const world = await startBareWorld();
  const scratch = world.sandbox.root;
  const listing = await run(root, process.env, "npm", "pack", "--json", "--pack-destination", scratch);
  const [{ filename, files }] = Object.values(JSON.parse(listing)) as [{ filename: string; files: { path: string }[] }];
  const packed = files.map(({ path }) => path);
  const isNeeded = /^(src\/|skills\/|(package\.json|README\.md|SPEC\.md|CHANGELOG\.md|LICENSE)$)/;
  expect(packed.filter((path) => !isNeeded.test(path))).toEqual([]);
  const sources = globSync("{src,skills}/**", { cwd: root }).filter((path) => statSync(join(root, path)).isFile());
  expect(packed).toEqual(expect.arrayContaining(sources));
  await expectInstallToWork(world, `npm:pi-dede@file:${join(scratch, filename)}`);
});

test("the package works with no warning when installed from a git URL", { timeout: 240_000 }, async () => {
  const world = await startBareWorld();
  await expectInstallToWork(world, await serveRepository(world.sandbox));
});

test("a local copy without its dependencies says how to get them, and offers no tool", async () => {
  const world = await startBareWorld();
  const copy = join(world.sandbox.root, "copy");
  for (const name of ["package.json", "src"]) cpSync(join(root, name), join(copy, name), { recursive: true });
  const { stderr, exitCode } = await runPi(world.sandbox, ["-e", copy, "-p", "MASTER hello"]);
  expect([stderr, exitCode]).toEqual([expect.stringContaining(`Run npm install in ${copy}`), 0]);
  expect(world.masterRequests()[0]?.tools).not.toContain("dede_delegate");
});
