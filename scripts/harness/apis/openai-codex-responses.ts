import { openAiResponses } from "./openai-responses.ts";
import type { WireFormat } from "./wire.ts";

/** Over server-sent events, Codex is the Responses API at another path. */
export const openAiCodexResponses: WireFormat = {
  ...openAiResponses,
  api: "openai-codex-responses",
  path: /^\/v1\/codex\/responses$/,
};
