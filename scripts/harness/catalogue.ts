import type { Api, Usage } from "./apis/wire.ts";

export const providers = {
  anth: "anthropic-messages",
  resp: "openai-responses",
  comp: "openai-completions",
} as const satisfies Record<string, Api>;

/** A sandbox has these only if it asks for them. */
export const extraProviders = {
  goog: "google-generative-ai",
  bedr: "bedrock-converse-stream",
  codx: "openai-codex-responses",
} as const satisfies Record<string, Api>;

/** Codex would try a WebSocket first. */
export const extraSettings = { transport: "sse" };

/** Amazon's client then speaks HTTP/1 with dummy keys, looks for no others, and leaves retrying to Pi. */
export const extraVariables = {
  AWS_BEDROCK_FORCE_HTTP1: "1",
  AWS_BEDROCK_SKIP_AUTH: "1",
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_MAX_ATTEMPTS: "1",
};

// Pi reads the account from a Codex key, which must therefore look like a JWT.
const codexClaims = { "https://api.openai.com/auth": { chatgpt_account_id: "scripted-key-1" } };
const codexKey = `scripted.${btoa(JSON.stringify(codexClaims))}.unsigned`;

// Dollars per million tokens. They all differ, so usage booked to the wrong model or column changes the total.
const prices: Record<string, Usage> = {
  main: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 },
  cheap: { input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25 },
  huge: { input: 2, output: 10, cacheRead: 0.2, cacheWrite: 2.5 },
  effort: { input: 4, output: 20, cacheRead: 0.4, cacheWrite: 6 },
};

/** A model that a test adds by itself is free, as it is to Pi when no price is given. */
export function costOf(model: string, usage: Usage): number {
  const price = prices[model];
  if (!price) return 0;
  const uncached = usage.input * price.input + usage.output * price.output;
  return (uncached + usage.cacheRead * price.cacheRead + usage.cacheWrite * price.cacheWrite) / 1e6;
}

/** The content of Pi's models.json for a scripted model at `url`. */
export function catalogue(url: string, offered: Record<string, Api> = providers) {
  const provider = (api: Api) => ({
    api,
    // Anthropic's client adds the version itself, and Bedrock has none.
    baseUrl: api === "anthropic-messages" || api === "bedrock-converse-stream" ? url : `${url}/v1`,
    apiKey: api === "openai-codex-responses" ? codexKey : "scripted-key-1",
    models: modelsOf(api),
  });
  return { providers: Object.fromEntries(Object.entries(offered).map(([name, api]) => [name, provider(api)])) };
}

function modelsOf(api: Api) {
  const model = (id: string, traits: object = {}) => ({
    id,
    reasoning: true,
    input: ["text", "image"],
    contextWindow: 200_000,
    maxTokens: 32_000,
    cost: prices[id],
    // As for Gemini 3. Pi sends older models no ids.
    ...(api === "google-generative-ai" && { compat: { requiresToolCallId: true } }),
    ...traits,
  });
  const models = [model("main"), model("cheap"), model("huge", { contextWindow: 20_000_000 })];
  if (api !== "anthropic-messages" && api !== "openai-responses") return models;
  const adaptive = api === "anthropic-messages" ? { forceAdaptiveThinking: true } : {};
  return [...models, model("effort", { compat: { supportsMidConvoEffort: true, ...adaptive } })];
}
