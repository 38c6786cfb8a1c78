import type { AssistantMessage, ModelsSimpleStreamOptions } from "@earendil-works/pi-ai";
import type { Question } from "../child/link.ts";
import { optionValues } from "../contract/arguments.ts";
import { redirectsRequests } from "../contract/environment.ts";
import { splitModel } from "../contract/identity.ts";
import type { Master } from "../host/master.ts";
import { withoutSecrets } from "../host/provider-errors.ts";
import type { Launch, Settings } from "../plan/lane-plan.ts";
import { secretsAmong } from "../text/secrets.ts";
import { fromStream } from "../turn/pi-events.ts";
import { type Borrower, runnerFor } from "./borrower.ts";

export const configuredKey = ({ additionalArgs }: Settings): string | undefined =>
  optionValues(additionalArgs, "--api-key").at(-1);

/** Pi binds `--api-key` to one provider. */
export function mastersKey({ ctx, args }: Master, model: string): string | undefined {
  return ctx.modelRegistry.getProviderAuthStatus(splitModel(model).provider).source === "runtime"
    ? args.apiKey
    : undefined;
}

export const secretsOf = (settings: Settings, { args }: Master): string[] =>
  secretsAmong(settings.env, configuredKey(settings), args.apiKey);

/** A configured extension, proxy or credential acts only in the child's process. The master's own providers exist only here. */
export function sendsOwnRequests({ identity, settings }: Launch, master: Master): boolean {
  const isConfigured = settings.additionalArgs.includes("--extension") || redirectsRequests(settings.env);
  const mastersProviders = master.ctx.modelRegistry.getRegisteredProviderIds();
  return isConfigured && !mastersProviders.includes(splitModel(identity.model).provider);
}

/** Sends one of a child's requests as the master sends its own, so the child needs no key, provider or hook. */
export async function sendRequest(
  { model, context, options }: Question<"request">,
  borrower: Borrower,
  master: Master,
  signal: AbortSignal,
): Promise<AssistantMessage> {
  const { launch, sessionId, emit } = borrower;
  const { identity, settings } = launch;
  const runner = runnerFor(borrower, master, signal);
  const apiKey = model.provider === splitModel(identity.model).provider ? configuredKey(settings) : undefined;
  const sharesId = options.sessionId !== undefined && options.sessionId === identity.routeId;
  const sent: ModelsSimpleStreamOptions = {
    ...options,
    ...(apiKey && { apiKey }),
    ...(Object.keys(settings.env).length > 0 && { env: settings.env }),
    // Adapters keep a server-side thread or a socket under the id, and those belong to its owner.
    ...(sharesId && { disableContinuation: true, transport: "sse" }),
    signal,
    onPayload: (payload) => runner.emitBeforeProviderRequest(payload),
    transformHeaders: (headers) => runner.emitBeforeProviderHeaders(headers),
  };
  const stream = master.session.modelRuntime.streamSimple(model, context, sent);
  // A compaction has an id of its own, and its summary is no answer.
  const isTurn = sharesId || options.sessionId === sessionId;
  for await (const update of stream) if (isTurn) fromStream(update).forEach(emit);
  return withoutSecrets(await stream.result(), master.ctx.modelRegistry, secretsOf(settings, master));
}
