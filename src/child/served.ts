import { type AssistantMessageEvent, lazyStream, type SimpleStreamOptions } from "@earendil-works/pi-ai";
import { modelName, splitModel } from "../contract/identity.ts";
import { wrapHook } from "../host/agent-session.ts";
import { hideSecretsInErrors } from "../host/provider-errors.ts";
import type { ServedBrief } from "./brief.ts";
import type { MasterLink } from "./link.ts";
import { enforceBrief, type Subject } from "./policy.ts";

/** Makes a session a `process` or `in-process` child, which has no extensions and borrows the master's. */
export async function serveFromMaster(subject: Subject, brief: ServedBrief, link: MasterLink): Promise<void> {
  const { pi, session, until } = subject;
  holdModel(subject, brief);
  if (brief.ownRequests) sendOwnRequests(subject, brief, link);
  else borrowRequests(subject, link);
  if (brief.masterHooks.context)
    wrapHook(
      session.agent,
      "transformContext",
      until,
      (inner) => async (messages, signal) => link.context((await inner?.(messages, signal)) ?? messages, signal),
    );
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    const { skills = [], ...prompt } = brief.prompt;
    Object.assign(options, prompt, { cwd: brief.cwd, skills: [...options.skills, ...skills] });
  });
  await enforceBrief(subject, brief, link);
}

/** A configured extension may pick its own favourite model at start-up. */
function holdModel({ pi, session }: Subject, brief: ServedBrief): void {
  const { model: name, thinking } = brief.identity;
  const { provider, id } = splitModel(name);
  const model = (brief.ownRequests && session.modelRuntime.getModel(provider, id)) || brief.model;
  if (!model) throw new Error(`The child does not know the model ${name}. Load its provider with -e.`);
  const hold = (): void => void Object.assign(session.agent.state, { model, thinkingLevel: thinking });
  hold();
  pi.on("before_agent_start", hold);
  pi.on("agent_start", hold);
}

/** The master sends each request, with its credentials, its providers and its hooks, and the whole reply comes back. */
function borrowRequests({ session }: Subject, link: MasterLink): void {
  const { modelRuntime: runtime } = session;
  runtime.hasConfiguredAuth = () => true;
  runtime.resolveModel = (model, messages, { signal, ...options }) => link.route([model, messages, options], signal);
  runtime.streamSimple = (model, context, given = {}) => {
    const { signal, apiKey: _, ...rest } = given;
    // Pi's loop passes its whole configuration along, callbacks and all.
    const options = Object.fromEntries(Object.entries(rest).filter(([, value]) => typeof value !== "function"));
    async function* reply(): AsyncGenerator<AssistantMessageEvent> {
      const message = await link.request({ model, context, options }, signal);
      const reason = message.stopReason;
      yield (
        reason === "error" || reason === "aborted"
          ? { type: "error", reason, error: message }
          : { type: "done", reason, message }
      ) as AssistantMessageEvent;
    }
    return lazyStream(model, async () => reply(), undefined, signal);
  };
}

/** JSON would spoil what some adapters keep in a payload, such as image bytes, so those parts stay here. */
async function keepingOpaque(payload: unknown, change: (plain: unknown) => Promise<unknown>): Promise<unknown> {
  const kept: unknown[] = [];
  const text = JSON.stringify(payload, function (key, value) {
    const raw = this[key];
    return raw instanceof Uint8Array || raw instanceof AbortSignal ? { $opaque: kept.push(raw) - 1 } : value;
  });
  return JSON.parse(JSON.stringify(await change(JSON.parse(text))), (_, value) => kept[value?.$opaque] ?? value);
}

function sendOwnRequests(
  { pi, session }: Subject,
  { ownRequests, masterHooks, identity }: ServedBrief,
  link: MasterLink,
): void {
  const { modelRuntime: runtime } = session;
  const { apiKey, secrets = [] } = ownRequests ?? {};
  const [streamSimple, hasAuth] = [runtime.streamSimple.bind(runtime), runtime.hasConfiguredAuth.bind(runtime)];
  runtime.hasConfiguredAuth = (provider) => apiKey !== undefined || hasAuth(provider);
  runtime.streamSimple = (model, context, options = {}) => {
    const onPayload: SimpleStreamOptions["onPayload"] = async (payload, target) => {
      const own = (await options.onPayload?.(payload, target)) ?? payload;
      return masterHooks.payload ? keepingOpaque(own, (plain) => link.payload(plain, options.signal)) : own;
    };
    const transformHeaders: typeof options.transformHeaders = async (headers) => {
      const own = (await options.transformHeaders?.(headers)) ?? headers;
      return masterHooks.headers ? link.headers(own, options.signal) : own;
    };
    const key = modelName(model) === identity.model && apiKey ? { apiKey } : {};
    return streamSimple(model, context, { ...options, ...key, onPayload, transformHeaders });
  };
  hideSecretsInErrors(pi, secrets);
}
