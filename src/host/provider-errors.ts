import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ModelRegistry } from "@earendil-works/pi-coding-agent";
import { redact, secretsAmong } from "../text/secrets.ts";

/** Some providers quote the key in their refusal. */
export async function withoutSecrets(
  reply: AssistantMessage,
  registry: ModelRegistry,
  secrets: string[],
): Promise<AssistantMessage> {
  if (!reply.errorMessage || reply.stopReason !== "error") return reply;
  const key = await registry.getApiKeyForProvider(reply.provider).catch(() => undefined);
  return { ...reply, errorMessage: redact(reply.errorMessage, [...secretsAmong({}, key), ...secrets]) };
}

/** For a child that sends its own requests. */
export function hideSecretsInErrors(pi: Pick<ExtensionAPI, "on">, secrets: string[]): void {
  pi.on("message_end", async ({ message }, ctx) =>
    message.role === "assistant" ? { message: await withoutSecrets(message, ctx.modelRegistry, secrets) } : undefined,
  );
}
