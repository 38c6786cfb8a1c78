import { existsSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import type { AgentSession, ExtensionAPI, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { PANE_VARIABLE } from "../../contract/environment.ts";
import { modelName, splitModel } from "../../contract/identity.ts";
import { isGrant } from "../../contract/profiles.ts";
import { sessionOf } from "../../host/agent-session.ts";
import { pendingTools } from "../../host/extensions.ts";
import { hideSecretsInErrors } from "../../host/provider-errors.ts";
import { Lifeline } from "../../processes/lifeline.ts";
import { livenessOf } from "../../processes/liveness.js";
import { attempt } from "../../processes/timing.ts";
import { watchFolder } from "../../processes/watch.ts";
import { PaneFolder } from "../../storage/pane-folder.ts";
import { loadPrefix } from "../../storage/sessions/prefix-store.ts";
import { messageOf } from "../../text/plain.ts";
import { secretsAmong } from "../../text/secrets.ts";
import type { Gate } from "../link.ts";
import { enforceBrief } from "../policy.ts";
import { roleOf } from "../role.ts";
import type { PaneBrief } from "./brief.ts";
import { PaneTurns } from "./turns.ts";

function checkGuards({ guards }: PaneBrief, session: AgentSession): void {
  const loaded = session.resourceLoader.getExtensions().extensions.map(({ resolvedPath }) => resolvedPath);
  const missing = guards.filter((path) => !loaded.includes(path));
  if (missing.length > 0) throw new Error(`The master's guard ${missing.join(", ")} did not load in the pane.`);
}

/** Pi matches `--model` loosely, and another extension may pick its own favourite at start-up. */
function holdModel(pi: ExtensionAPI, ctx: ExtensionContext, session: AgentSession, { identity }: PaneBrief): void {
  const { provider, id } = splitModel(identity.model);
  const isKept = (): boolean => session.model !== undefined && modelName(session.model) === identity.model;
  const model = isKept() ? session.model : ctx.modelRegistry.find(provider, id);
  if (!model) throw new Error(`The child does not know the model ${identity.model}. Load its provider with -e.`);
  const stop = pi.on("agent_start", async () => {
    stop();
    if (!isKept() && !(await pi.setModel(model))) ctx.abort();
    pi.setThinkingLevel(identity.thinking);
  });
}

/** A pane's own extensions guard it, so its gate only looks after the tree. */
function gateOf(turns: PaneTurns, shell: ToolDefinition | undefined, { extensionRunner }: AgentSession): Gate {
  return {
    async checkCall(call) {
      const refusal = await turns.workplace?.check(call);
      return refusal ? { refusal } : { input: call.input, wantsResult: turns.workplace !== undefined };
    },
    checkResult: async (outcome) => void turns.workplace?.ran(outcome),
    async runTool({ id, input }, signal) {
      if (!shell) throw new Error("No extension has its own bash.");
      return shell.execute(id, input, signal, undefined, extensionRunner.createToolContext(id, signal));
    },
  };
}

function closeWhenAbandoned(
  ctx: ExtensionContext,
  folder: PaneFolder,
  turns: PaneTurns,
  { master }: PaneBrief,
  until: AbortSignal,
): void {
  watchFolder(folder.inbox, until, () => {
    const canReturn = master.sessionFile !== undefined && existsSync(master.sessionFile);
    if (!canReturn && turns.isIdle && ctx.ui.getEditorText() === "" && livenessOf(master.process) === "dead")
      ctx.shutdown();
  });
}

async function start(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  const folder = new PaneFolder(String(process.env[PANE_VARIABLE]));
  const brief: PaneBrief = JSON.parse(readFileSync(folder.briefFile, "utf8"));
  const { identity, heading } = brief;
  const session = sessionOf(ctx);
  checkGuards(brief, session);
  holdModel(pi, ctx, session, brief);
  for (const { customType, data } of brief.guardState) pi.appendEntry(customType, data);
  hideSecretsInErrors(pi, secretsAmong(Object.fromEntries(brief.secretNames.map((name) => [name, process.env[name]]))));
  if (identity.tools.some(isGrant)) pi.on("before_agent_start", () => pendingTools(pi));

  const life = new AbortController();
  const lifeline = new Lifeline().start();
  const turns = new PaneTurns(pi, session, folder, brief);
  const shell = session.extensionRunner.getToolDefinition("bash");
  const inherited = identity.pin?.stored && loadPrefix(brief.prefixFile, identity.pin.stored);
  await enforceBrief(
    { pi, session, cwd: ctx.cwd, until: life.signal },
    {
      id: heading.id,
      identity,
      role: roleOf(identity, true),
      inherited,
      lifelineFolder: lifeline.folder,
      env: {},
      shellIsReplaced: shell !== undefined,
      standIns: [],
    },
    gateOf(turns, shell, session),
  );
  // Ctrl+Z makes Pi put its screen away until it is continued, and no shell is there to do that.
  const carryOn = (): unknown => process.kill(process.pid, "SIGCONT");
  process.on("SIGTSTP", carryOn);
  // This event follows every extension's session_start, so the person's guards are up before the first task.
  pi.on("resources_discover", () => {
    attempt(() => writeFileSync(folder.startedFile, "", { mode: 0o600 }));
    setImmediate(() => turns.watchInbox());
    closeWhenAbandoned(ctx, folder, turns, brief, life.signal);
  });
  pi.on("session_shutdown", async () => {
    process.off("SIGTSTP", carryOn);
    await turns.close();
    life.abort();
    await lifeline.cut();
  });
}

/** The first extension of a pane's Pi. */
export default function bootstrap(pi: ExtensionAPI): void {
  pi.on("session_start", (_, ctx) =>
    start(pi, ctx).catch((error: unknown) => {
      // Pi would show the error and carry on without the policy.
      writeSync(2, `${messageOf(error)}\n`);
      process.exit(1);
    }),
  );
  const stay = (_: unknown, ctx: ExtensionContext): { cancel: true } => {
    ctx.ui.notify("This pane belongs to one conversation, which its master can continue.", "warning");
    return { cancel: true };
  };
  pi.on("session_before_switch", stay);
  pi.on("session_before_fork", stay);
}
