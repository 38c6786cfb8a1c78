import { expect, onTestFinished, test } from "vitest";
import type { ModelRequest } from "../scripts/harness/model.ts";
import { comeBack, dede, ISOLATED, resultFor } from "./support/deliveries.ts";
import { startTmux } from "./support/multiplexers.ts";
import { addRole, delegateDescription } from "./support/roles.ts";
import { startWorld } from "./support/world.ts";

const ROUTER = ["--dede-router"];
const routes = ({ system }: ModelRequest) => system.includes("You route work to specialists");
const declaresDuty = ({ body }: ModelRequest) => JSON.stringify(body.tools).includes('"duty"');

test("a router has its prompt and its specialists' duties, which survive a restart and a closed pane", async () => {
  const { env, stop } = await startTmux();
  onTestFinished(stop);
  const { TMUX, TMUX_PANE, TMUX_TMPDIR } = env;
  const world = await startWorld({ args: ROUTER, config: ISOLATED, env: { TMUX, TMUX_PANE, TMUX_TMPDIR } });
  addRole(world, "writer", "tools: read", "You know the documentation.");
  const list = async () => (await world.call("dede_agents", { action: "list" })).text;
  expect(await list()).toBe("There are no children.");

  const specialist = { id: "docs", profile: "writer", duty: "Owns the documentation", goal: "first" };
  const { handle } = (await world.delegate(specialist, { runtime: "pane" })).results[0];
  await resultFor(world, "first");
  expect(world.masterRequests().every((request) => routes(request) && declaresDuty(request))).toBe(true);
  expect(delegateDescription(world)).toContain("writer: The writer role");
  expect(world.childRequests().map(routes)).toEqual([false]);
  expect(world.childRequests()).toMatchObject([
    { tools: ["read"], system: expect.stringContaining("You know the doc") },
  ]);

  await comeBack(world, "kill", undefined, ROUTER);
  await world.delegate({ id: "docs", continueFrom: handle, goal: "second" });
  await resultFor(world, "second");
  expect(await list()).toMatch(/^docs .*: idle.*\n {2}duty: Owns the documentation\n {2}attach: tmux/);

  await world.delegate({ id: "docs", continueFrom: handle, duty: "Owns the changelog too", goal: "third" });
  await resultFor(world, "third");
  await dede(world, "stop docs");
  await comeBack(world, "quit");
  expect(await list()).toMatch(/^docs .*: closed.*\n {2}duty: Owns the changelog too$/);

  await world.pi.send({ type: "new_session" });
  await world.turn({ text: "Hello." });
  expect([routes, declaresDuty].map((has) => has(world.masterRequests().at(-1)))).toEqual([false, false]);
});
