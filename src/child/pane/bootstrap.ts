import { existsSync, readFileSync, writeSync } from "node:fs";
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
import { Sightings } from "../../work/sightings.ts";
import type { Gate } from "../link.ts";
import { enforceBrief } from "../policy.ts";
import { roleOf } from "../role.ts";
import { SessionChild } from "../session-child.ts";
import type { PaneBrief } from "./brief.ts";
import { PaneSpending } from "./spending.ts";
import type { Pane } from "./turn.ts";
import { PaneTurns } from "./turns.ts";

function checkGuards({ brief, session }: Pane): void {
  const loaded = session.resourceLoader.getExtensions().extensions.map(({ resolvedPath }) => resolvedPath);
  const missing = brief.guards.filter((path) => !loaded.includes(path));
  if (missing.length > 0) throw new Error(`The master's guard ${missing.join(", ")} did not load in the pane.`);
}

/** Pi matches `--model` loosely, and another extension may pick its own favourite at start-up. */
function holdModel(pi: ExtensionAPI, ctx: ExtensionContext, { session, brief: { identity } }: Pane): void {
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
      const workplace = turns.current?.work.workplace;
      const refusal = await workplace?.check(call);
      return refusal ? { refusal } : { input: call.input, wantsResult: workplace !== undefined };
    },
    checkResult: async (outcome) => void turns.current?.work.workplace?.ran(outcome),
    async runTool({ id, input }, signal) {
      if (!shell) throw new Error("No extension has its own bash.");
      // Pi always passes a function for progress, so a tool may call it unchecked.
      return shell.execute(id, input, signal, () => {}, extensionRunner.createToolContext(id, signal));
    },
  };
}

function enforcePolicy(pi: ExtensionAPI, cwd: string, pane: Pane, turns: PaneTurns, lifeline: Lifeline): Promise<void> {
  const { session, life } = pane;
  const { identity, heading, prefixFile, secretNames } = pane.brief;
  const shell = session.extensionRunner.getToolDefinition("bash");
  hideSecretsInErrors(pi, secretsAmong(Object.fromEntries(secretNames.map((name) => [name, process.env[name]]))));
  if (identity.tools.some(isGrant)) pi.on("before_agent_start", () => pendingTools(pi));
  const brief = {
    id: heading.id,
    identity,
    role: roleOf(identity, true),
    inherited: identity.pin?.stored && loadPrefix(prefixFile, identity.pin.stored),
    lifelineFolder: lifeline.folder,
    env: {},
    shellIsReplaced: shell !== undefined,
    standIns: [],
  };
  return enforceBrief({ pi, session, cwd, until: life }, brief, gateOf(turns, shell, session));
}

/** Ctrl+Z makes Pi put its screen away until its process group is continued, and no shell is there to do that. */
function undoSuspending(until: AbortSignal): void {
  const carryOn = (): unknown => process.kill(0, "SIGCONT");
  process.on("SIGTSTP", carryOn);
  until.addEventListener("abort", () => process.off("SIGTSTP", carryOn));
}

function isAbandoned({ brief: { master }, ui }: Pane, turns: PaneTurns): boolean {
  if (master.sessionFile !== undefined && existsSync(master.sessionFile)) return false;
  return turns.isIdle && ui.getEditorText() === "" && livenessOf(master.process) === "dead";
}

async function start(pi: ExtensionAPI, ctx: ExtensionContext, isReload: boolean): Promise<void> {
  const folder = new PaneFolder(String(process.env[PANE_VARIABLE]));
  const brief: PaneBrief = JSON.parse(readFileSync(folder.briefFile, "utf8"));
  const session = sessionOf(ctx);
  const child = new SessionChild();
  const life = new AbortController();
  const spending = new PaneSpending(folder);
  const sightings = new Sightings(brief.site.cwd, Date.now());
  const pane = { session, ui: ctx.ui, child, folder, brief, spending, sightings, life: life.signal };
  checkGuards(pane);
  // After a reload, the model and the guards stay as the person has left them.
  if (!isReload) {
    holdModel(pi, ctx, pane);
    for (const { customType, data } of brief.guardState) pi.appendEntry(customType, data);
  }
  life.signal.addEventListener("abort", child.attach(session));
  undoSuspending(life.signal);
  const lifeline = new Lifeline().start();
  const turns = new PaneTurns(pi, pane);
  await enforcePolicy(pi, ctx.cwd, pane, turns, lifeline);

  const look = (): unknown => (isAbandoned(pane, turns) ? ctx.shutdown() : turns.readInbox());
  // This event follows every extension's session_start, so the person's guards are up before the first task.
  pi.on("resources_discover", () => {
    folder.noteStarted();
    watchFolder(folder.inbox, life.signal, look);
    setImmediate(attempt, look);
  });
  pi.on("session_shutdown", async () => {
    life.abort("The pane was closed.");
    await turns.recorded;
    await lifeline.cut();
  });
}

/** The first extension of a pane's Pi. */
export default function bootstrap(pi: ExtensionAPI): void {
  pi.on("session_start", ({ reason }, ctx) =>
    start(pi, ctx, reason === "reload").catch((error: unknown) => {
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
