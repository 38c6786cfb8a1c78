import { expect, test } from "vitest";
import { use } from "./support/children.ts";
import { comeBack, dede, resultFor } from "./support/deliveries.ts";
import { startWorld } from "./support/world.ts";

test("a result that waits for another call of the same reply is delivered after a kill", async () => {
  const world = await startWorld();
  const args = { runtime: "in-process", agents: [{ id: "quick", goal: "quick", contextMode: "isolated" }] };
  const calls = [{ name: "dede_delegate", args }, ...(use("bash", { command: "sleep 600" }).calls ?? [])];
  const answered = world.pi.waitFor(({ type }) => type === "tool_execution_end");
  world.turn({ calls }).catch(() => {});
  await answered;
  await comeBack(world, "kill");
  expect(await dede(world, "list")).toContain("succeeded");
  expect(await resultFor(world, "quick")).toMatchObject({ finalText: "Answer to: quick" });
});
