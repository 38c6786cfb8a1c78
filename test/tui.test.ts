import { expect, onTestFinished, test } from "vitest";
import { type Reply, startModel } from "../scripts/harness/model.ts";
import { repository } from "../scripts/harness/places.ts";
import { createSandbox } from "../scripts/harness/sandbox.ts";
import { byGoal, use } from "./support/children.ts";
import { openTerminal } from "./support/terminal.ts";
import { goalOf, isFromMaster, never, startWorld } from "./support/world.ts";

const ANSWER =
  "## Finding\n\nUploads reserve **quota** twice 二重に予約します 🚨 on a retry.\n\n- Nothing else changes.";
const SCRIPT = `export const meta = { name: "audit", description: "Two steps" };
phase("Look"); return agent("Wait for the gate", { label: "looker", runtime: "in-process" });`;

test("a person follows a call from its first words to its cost in the real TUI, narrow and wide", async () => {
  const [written, gate] = [Promise.withResolvers<void>(), Promise.withResolvers<string>()];
  const agents = [
    { id: "effects", profile: "scout", goal: "Trace the side effects" },
    { id: "billing", profile: "scout", goal: "Run out of credit" },
    { id: "backoff", profile: "reviewer", goal: "Review the backoff without end" },
  ];
  const replies: Reply[] = [
    {
      calls: [{ name: "dede_delegate", args: { objective: "Judge retries", runtime: "in-process", agents } }],
      pause: { after: "Run out", until: written.promise },
    },
    { calls: [{ name: "dede_workflow", args: { script: SCRIPT } }] },
  ];
  const model = await startModel((request) => {
    const goal = goalOf(request);
    if (isFromMaster(request)) return replies.shift() ?? "Noted.";
    if (goal.startsWith("Wait")) return gate.promise;
    if (goal.startsWith("Trace")) return ANSWER;
    if (goal.startsWith("Run")) return { error: { status: 400, message: "No credit." } };
    return request.toolResults.length > 0 ? never : { calls: [{ name: "read", args: { path: "retry.ts" } }] };
  });
  const sandbox = await createSandbox({ model, settings: { quietStartup: true }, files: { "retry.ts": "retry();" } });
  onTestFinished(() => sandbox.remove().finally(model.close));
  const args = ["--tools", "+dede_workflow"];
  const { tmux, press, see, say } = await openTerminal(sandbox, 60, args, [...args, "-c", "--thinking", "high"]);

  await say("MASTER Can we retry?");
  await see("delegate [in-process] Judge retries", /○ effects +scout · auto +Trace/, /○ billing .* Run out$/m);
  written.resolve();
  await see("2 done · 1 running · 0 queued", /read retry\.ts\n +━┄+ .* \/ 3m00s · \$0\.\d+ · main/, "escape to cancel");

  await say("/dede read backoff");
  await see("activity › read retry.ts", "esc/q close");
  await press("q");
  await see("escape to cancel");
  await press("Escape");
  await see("1 succeeded · 1 failed · 1 cancelled", /✓ effects.*\n +Uploads reserve quota twice/);
  await see(/✗ billing.*\n.*400 No credit\./, "⊘ backoff", /Delegated to 3 children · anth\/main \$0\.\d+/);

  await tmux("resize-window", "-x", "160");
  await see(/✓ effects {2}scout · isolated {5}Trace the side effects/);
  await press("C-o");
  await see("- Nothing else changes.", /session +pi --session [\w-]{36}/, /handle +dede_\w{10}/);
  await press("C-o");

  await say("MASTER Audit it");
  await see("workflow audit", /Look 0 of 1 done\n +● looker/);
  gate.resolve("All is well.");
  await see("succeeded · 1 agent", "All is well.", "Delegated to 1 child");

  await press("C-d");
  await see("main • high", "1 succeeded · 1 failed · 1 cancelled", "Uploads reserve quota twice", "Look 1 of 1 done");
});

test("a worker that is stopped with Esc is picked from the list after a restart, and goes on with another model", async () => {
  const world = await startWorld({ extensions: [], git: true, settings: { packages: [repository] } });
  await world.pi.stop();
  world.child = byGoal({ rename: [use("write", { path: "half.txt", content: "half\n" }), () => never] });
  const { screen, press, see, stopsShowing, type, say } = await openTerminal(
    world.sandbox,
    80,
    [],
    ["-c", "--thinking", "high"],
  );
  await see(/\[Extensions\]\n.*pi-dede/);
  const agents = [
    { id: "renamer", profile: "worker", goal: "rename" },
    { id: "renamer-check", profile: "scout", goal: `${"look ".repeat(20)}for what was cancelled` },
  ];
  world.masterReplies.push(use("dede_delegate", { objective: "Rename it", agents }));
  await say("MASTER Rename it");
  await world.model.waitFor(({ toolResults }) => toolResults.length > 0);
  await see("✓ renamer-check");
  await press("Escape");
  await see("⊘ renamer", "1 file +1 -0");
  await press("C-d");
  await see("main • high");

  await say("/dede");
  await see("Children, newest first", /renamer +cancelled/);
  await type("cancel");
  await stopsShowing(/renamer-check +succeeded/);
  await press("Enter");
  await see(/read +its activity/, /undo +take its change back/);
  await press("Escape");
  await stopsShowing("esc close");

  await say("/dede list");
  await see(/^ renamer \(dede_\w+\): cancelled; process, \S+, \$[\d.]+$/m);
  const [, startFrom] = /renamer \((dede_\w+)\): cancelled/.exec(await screen());
  const goOn = { id: "renamer", startFrom, model: "resp/cheap", goal: "finish" };
  world.masterReplies.push(use("dede_delegate", { objective: "Rename it", agents: [goOn] }));
  await say("MASTER Go on with it on the other model");
  await see(/✓ renamer +worker · continued/, "Answer to: finish", "cheap");
  expect(JSON.stringify(world.masterRequests().at(-2).messages)).toContain(`startFrom: ${startFrom}`);
  expect(JSON.stringify(world.childRequests().at(-1).messages)).toContain("half.txt");

  await type("/dede undo rename");
  await see("renamer-check: succeeded");
  await press("-l", "r");
  await stopsShowing("renamer-check: succeeded");
  await press("Enter");
  await see(`It went on from renamer, whose change is separate: /dede undo ${startFrom}`);
  await say(`/dede undo ${startFrom}`);
  await see("Take back the change");
  await press("Enter");
  await see("Took back the change");
  await press("-l", "/dede");
  await see(/^ ?\/dede *$/m);
  await press("Enter");
  await see(/renamer +cancelled +\S+ +\$[\d.]+ +rename$/m);
  await press("-l", "cancel");
  await press("Enter");
  await see(/diff +what it changed\n +apply +merge/);
});
