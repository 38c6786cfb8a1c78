import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { extensionEntry, piCommand } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { startWorld } from "./support/world.ts";

const example = (path: string) => join(piCommand()[1].replace(/\/dist\/.*/, ""), "examples/extensions", path);
const forksAlways = { context: { forkMinTokens: 0 } };

test("Pi's plan mode, switched on in the master's session, holds in a child with a shell", async () => {
  const world = await startWorld({ extensions: [extensionEntry, example("plan-mode/index.ts")] });
  // The mode adds a message of its own after each prompt, so requests are told apart by their tools.
  const call = (runtime: string) =>
    use("dede_delegate", {
      runtime,
      objective: "Test",
      agents: [{ tools: ["bash"], contextMode: "isolated", goal: "go" }],
    });
  const masterSteps = [];
  world.child = (request) => {
    if (request.tools.includes("dede_delegate")) return masterSteps.shift() ?? "Noted.";
    return request.toolResults.length > 0 ? "Tried." : use("bash", { command: "touch made.txt" });
  };
  const isMade = () => existsSync(join(world.sandbox.project, "made.txt"));

  await world.pi.prompt("/plan");
  for (const runtime of ["process", "in-process"]) {
    masterSteps.push(call(runtime));
    await world.pi.prompt("Go on.");
    expect(world.model.requests.at(-1).toolResults[0].text).toContain("> Tried.");
    expect(isMade()).toBe(false);
  }
  await world.pi.prompt("/plan");
  masterSteps.push(call("process"));
  await world.pi.prompt("Go on.");
  expect(isMade()).toBe(true);
});

test("with the master's tools on another machine, a child gets no local search, and the result says so", async () => {
  const world = await startWorld({ extensions: [extensionEntry, example("ssh.ts")] });
  const { text } = await world.delegate({ profile: "reviewer", goal: "go" });
  expect(world.childRequests()[0].tools).toEqual(["read"]);
  expect(text).toContain("It has no local grep, find, ls, git");
});

test("where commands are rewritten, a fork is told why it cannot search, and later lanes do not fork", async () => {
  const prefixer = `export default (pi) => pi.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash") input.command = "true\\n" + input.command;
  });`;
  const world = await startWorld({ config: forksAlways, installed: { "prefixer.ts": prefixer } });
  world.child = byGoal({ search: [use("bash", { command: "ls" }), echoTools] });
  expect((await world.delegate({ goal: "search" })).text).toContain("> An extension rewrites commands");
  await world.call("bash", { command: "ls" });
  expect((await world.delegate({ goal: "go" })).text).toContain("not forked: an extension rewrites bash commands");
});
