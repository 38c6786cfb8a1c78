import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { extensionEntry, runPi } from "../scripts/harness/pi.ts";
import { makeScratchFolder, repository } from "../scripts/harness/places.ts";
import { use } from "./support/children.ts";
import { dede } from "./support/deliveries.ts";
import { goalOf, RELOAD_COMMAND, startWorld } from "./support/world.ts";

const IN_PROCESS = { runtime: "in-process" };
const filesUnder = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());

test("a conversation is stored once however often it is forked, and a fork's session holds its own turns", async () => {
  const world = await startWorld();
  await world.turn({ text: "Hello." }, `needle ${"hay ".repeat(20_000)}`);
  const forks = [..."abc"].map((goal) => ({ contextMode: "fork", goal }));
  await world.delegate(forks, IN_PROCESS);
  const { results } = await world.delegate(forks, IN_PROCESS);
  expect(world.childRequests().filter(({ body }) => JSON.stringify(body).includes("needle"))).toHaveLength(6);

  const copies = filesUnder(world.sandbox.agentDir).flatMap(
    (file) => readFileSync(file, "utf8").match(/needle/g) ?? [],
  );
  // One is the master's own session.
  expect(copies).toHaveLength(2);
  await runPi(world.sandbox, ["--session", results[0].sessionId, "-p", "Your goal:\nby hand"]);
  expect(JSON.stringify(world.childRequests().at(-1).messages)).toContain("Answer to: a");
});

test("every child is listed after a reload, and what is stored of it holds no key or configured secret", async () => {
  const custom = {
    model: "anth/cheap",
    env: { SERVICE_TOKEN: "configured-secret-1" },
    additionalArgs: ["--api-key", "configured-key-1"],
  };
  const world = await startWorld({ config: { profiles: { custom } }, installed: { "reload.ts": RELOAD_COMMAND } });
  const { results } = await world.delegate(
    [..."abc"].map((goal) => ({ id: `on-${goal}`, goal })),
    IN_PROCESS,
  );
  await world.pi.prompt("/reload-now");
  expect((await dede(world, "list")).match(/^on-\w \(dede_\w+\): succeeded/gm)).toHaveLength(3);
  await world.delegate({ startFrom: results[0].handle, goal: "later" });
  expect(world.childRequests().at(-1).headers["x-api-key"]).toBe("configured-key-1");

  const stored = ["dede", "sessions"].flatMap((name) => filesUnder(join(world.sandbox.agentDir, name)));
  expect(stored.map((file) => readFileSync(file, "utf8")).join()).not.toMatch(/configured-|scripted-key/);
});

test("pi -c never opens a child, even when its master saved no session", async () => {
  const world = await startWorld();
  await world.pi.stop();
  world.masterReplies.push(use("dede_delegate", { objective: "Test", agents: [{ id: "a", goal: "unsaved" }] }));
  await runPi(world.sandbox, ["-e", extensionEntry, "--no-session", "-p", "MASTER"]);
  expect(world.childRequests().map(goalOf)).toEqual(["unsaved"]);
  await runPi(world.sandbox, ["-c", "-p", "MASTER again"]);
  expect(world.masterRequests().at(-1).messages).toHaveLength(1);
});

test("a conversation that does not fit on the disk leaves nothing of itself, and the earlier one stays whole", () => {
  const folder = makeScratchFolder("prefixes-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const program = `const [, module, file] = process.argv;
    const { loadPrefix, PrefixStore } = await import(module);
    const store = new PrefixStore(file);
    const first = store.save([{ text: "first" }, { text: "handover" }]);
    try { store.save([{ text: "x".repeat(1e6) }, {}]); } catch ({ code }) { console.log(code); }
    console.log(JSON.stringify(loadPrefix(file, first)));`;
  const [module, file] = [join(repository, "src/storage/sessions/prefix-store.ts"), join(folder, "prefixes.ndjson")];
  const node = [process.execPath, "--input-type=module", "-e", program, module, file];
  const output = execFileSync("sh", ["-c", 'ulimit -f 100; exec "$@"', "sh", ...node], { encoding: "utf8" });
  expect(output).toBe('EFBIG\n[{"text":"first"},{"text":"handover"}]\n');
  expect(statSync(file).size).toBeLessThan(100);
});
