import {
  type AgentSession,
  createAgentSession,
  type ExtensionAPI,
  SessionManager,
} from "@earendil-works/pi-coding-agent";
import type { Brief } from "../child/brief.ts";
import { declineDialogs } from "../child/dialogs.ts";
import { enforceBrief } from "../child/policy.ts";
import { SessionChild } from "../child/session-child.ts";
import { callableTools } from "../contract/identity.ts";
import type { Master } from "../host/master.ts";
import { knownModel } from "../plan/choose-model.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { within } from "../turn/deadline.ts";
import { loadOwnResources } from "./own-resources.ts";
import type { Scratch } from "./scratch.ts";
import type { StartedChild } from "./started-child.ts";

const SHUTDOWN_MS = 2000;

/** These adapters keep a conversation's socket or thread in memory under its id, so one process cannot share it. */
function keepsStateById({ model }: AgentSession): boolean {
  const sendsAffinity = (model?.compat as { sendSessionAffinityHeaders?: boolean } | undefined)
    ?.sendSessionAffinityHeaders;
  return model?.api === "openai-codex-responses" || (model?.api === "anthropic-messages" && !sendsAffinity);
}

/** An SDK session inside the master. */
class InProcessChild extends SessionChild implements StartedChild {
  isAlive = true;
  readonly #created: Promise<AgentSession>;
  #brief: Brief | undefined;
  #bound: Promise<void> | undefined;
  /** Pi only logs what a hook throws, so the policy reports here that it is in force. */
  #policy: Promise<unknown> | undefined;

  constructor(master: Master, launch: Launch, scratch: Scratch) {
    super();
    this.#created = this.#create(master, launch, scratch);
    this.#created.catch(() => {
      this.isAlive = false;
    });
  }

  async #create(master: Master, { identity }: Launch, { folder, session }: Scratch): Promise<AgentSession> {
    const policy = (pi: ExtensionAPI): void => {
      pi.on("session_start", async (_, ctx) => {
        declineDialogs(pi, ctx.ui);
        this.#policy = this.#brief && enforceBrief(pi, ctx, this.#brief, folder);
        await this.#policy;
      });
    };
    const model = knownModel(identity.model, master);
    if (!model) throw new Error(`The master does not know the model ${identity.model}.`);
    const created = await createAgentSession({
      ...(await loadOwnResources(master, policy)),
      cwd: master.cwd,
      model,
      thinkingLevel: identity.thinking,
      tools: callableTools(identity),
      modelRuntime: master.session.modelRuntime,
      sessionManager: SessionManager.open(session.file),
    });
    return created.session;
  }

  brief(brief: Brief): void {
    this.#brief = brief;
  }

  override async prompt(text: string): Promise<void> {
    this.#bound ??= this.#bind();
    await this.#bound;
    if (this.isAlive) await super.prompt(text);
  }

  /** A turn can be stopped while the session is still being made, and its prompt must not follow. */
  override abort(): Promise<void> {
    this.isAlive = false;
    return super.abort();
  }

  async #bind(): Promise<void> {
    const session = await this.#created;
    this.attach(session);
    // Pi's silent default is one object for the whole process, and we are about to change this one.
    await session.bindExtensions({ mode: "rpc", uiContext: { ...session.extensionRunner.getUIContext() } });
    if (!(await this.#policy)) throw new Error("The child's tool policy could not be put in force.");
    if (keepsStateById(session)) session.agent.sessionId = session.sessionId;
  }

  async end(how: "politely" | "outright"): Promise<void> {
    this.isAlive = false;
    const ended = this.#created.then(async (session) => {
      if (this.#bound && how === "politely")
        await within(SHUTDOWN_MS, session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" }));
      session.dispose();
    });
    await within(2 * SHUTDOWN_MS, ended);
  }
}

export function startInProcess(master: Master, launch: Launch, scratch: Scratch): StartedChild {
  scratch.guard(0);
  return new InProcessChild(master, launch, scratch);
}
