import { afterAll, beforeAll, expect, test } from "vitest";
import { dede } from "./support/deliveries.ts";
import { startTmux, until } from "./support/multiplexers.ts";
import { Folder, lines } from "./support/repositories.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { createWorld, type World } from "./support/world.ts";
import { after, bash, edit, hold, personOf, playing, sed, undo, work, worker, write } from "./support/writers.ts";

const inPane = { runtime: "pane" };
let world: World;
let server: Awaited<ReturnType<typeof startTmux>>;

beforeAll(async () => {
  server = await startTmux();
  const { TMUX, TMUX_PANE, TMUX_TMPDIR } = server.env;
  const files = { a: lines(), b: lines(), copied: lines() };
  world = await createWorld({ env: { TMUX, TMUX_PANE, TMUX_TMPDIR }, git: true, files, child: playing });
});
afterAll(() => world.close().finally(server.stop));

test("a pane's changes are told from the master's, and can be undone after the pane is killed", async () => {
  const [person, home] = [personOf(world), new Folder(world.sandbox.home)];
  const waiting = bash(`sh -c 'touch ~/waiting; until [ -f ~/go ]; do sleep 0.02; done; echo 1 > generated; exit 3'`);
  const lane = await hold(world, "shared", [sed("a", 1, "child")], [waiting, write("b", "lost")], {}, inPane);
  lane.release();
  await until(() => home.has("waiting"));
  expect((await world.turn(write("a", "lost")))[0].text).toContain("has changed since you last saw it");
  await world.turn(edit("a", 5, "master"));
  await world.turn(edit("b", 5, "master"));
  const delivery = deliveryTo(world, world.pi.events.length);
  home.write({ go: "" });
  const { text, results } = await delivery;
  expect(text).toMatch(/2 files \+2 -1: a, generated\n.*others: a, b\ncommands: .*: exit 3\nrefused: 1 call/);

  const next = { continueFrom: results[0].handle };
  await hold(world, "shared", [sed("a", 9, "second")], ["Done."], next, inPane);
  const interrupted = deliveryTo(world, world.pi.events.length);
  process.kill(world.strays().find(({ command }) => /^pi$|--session /.test(command)).pid, "SIGKILL");
  await interrupted;
  await undo(world, "shared");
  expect([person.read("a"), person.has("generated")]).toEqual([lines({ 5: "master" }), false]);
});

test("a pane stays in its private copy, which follows the person's tree from turn to turn", async () => {
  const person = personOf(world);
  const theirs = after(() => person.write({ copied: lines({ 1: "person" }) }));
  const steps = [write(person.path("copied"), "lost"), edit("copied", 1, "child"), theirs];
  const { handle, ...first } = await work(world, worker("apart", steps, { worktree: true }), inPane);
  expect(first).toMatchObject({
    refusedCalls: 1,
    landing: { applied: false, why: expect.stringContaining("conflict") },
  });

  const resolving = worker("apart", [], { continueFrom: handle });
  const { child } = world;
  world.child = (request) =>
    /resolve the conflicts in: copied/.test(request.lastUser) && request.toolResults.length === 0
      ? write("copied", lines({ 1: "both" }))
      : child(request);
  expect((await work(world, resolving, inPane)).landing).toEqual({ applied: true });
  world.child = child;
  expect(await dede(world, "list")).not.toContain("not applied");

  await undo(world, "apart");
  await work(world, worker("apart", [sed("copied", 9, "third")], { continueFrom: handle }), inPane);
  expect(person.read("copied")).toBe(lines({ 1: "person", 9: "third" }));
});
