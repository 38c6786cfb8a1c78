import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type Reply, startModel } from "../scripts/harness/model.ts";
import { extensionEntry, piCommand } from "../scripts/harness/pi.ts";
import { createSandbox } from "../scripts/harness/sandbox.ts";
import { shellWord } from "../src/text/plain.ts";
import { createSandbox as createTerminals } from "./support/multiplexers.ts";
import { goalOf, isFromMaster, never } from "./support/world.ts";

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
  const terminals = createTerminals();
  const tmux = terminals.tmuxAt(join(terminals.env.TMUX_TMPDIR as string, `tmux-${process.getuid?.()}`, "tui"));
  onTestFinished(async () => {
    await terminals.stop();
    await sandbox.remove();
    await model.close();
  });

  const variables = Object.entries(sandbox.env).map((pair) => pair.join("="));
  const pi = ["env", ...variables, ...piCommand(), "-e", extensionEntry, "--tools", "+dede_workflow"]
    .map(shellWord)
    .join(" ");
  await tmux("new-session", "-d", "-x", "60", "-y", "100", "-c", sandbox.project, `${pi}; ${pi} -c --thinking high`);
  const press = (...keys: string[]) => tmux("send-keys", ...keys);
  const see = async (...wanted: (string | RegExp)[]) => {
    for (const each of wanted) await expect.poll(() => tmux("capture-pane", "-p"), { timeout: 30_000 }).toMatch(each);
  };
  const say = async (text: string) => {
    await press("-l", text);
    await see(text);
    await press("Enter");
  };

  await see("main • medium");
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
