import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Api, getApiProvider, type Model, normalizeContext } from "@earendil-works/pi-ai/compat";

/** These build their payload before they touch the network, so a throw there is sure to stop them. */
const SAFE_APIS = ["anthropic-messages", "openai-responses", "openai-completions"];

/** Loads the provider adapter and the HTTP stack while the child waits for its task. No provider is contacted. */
export async function warmUp(model: Model<Api> | undefined): Promise<void> {
  const server = createServer((_, response) => response.end("warm")).unref();
  try {
    await once(server.listen(0, "127.0.0.1"), "listening");
    const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    if (model && SAFE_APIS.includes(model.api)) {
      const dummy = { ...model, provider: "warm-up", baseUrl, headers: {} };
      const context = normalizeContext({ messages: [{ role: "user", content: "warm-up", timestamp: 0 }] });
      const onPayload = (): never => {
        throw new Error("warm");
      };
      await getApiProvider(model.api)?.streamSimple(dummy, context, { apiKey: "none", onPayload }).result();
    }
    // A proxy would be sent even this request.
    if (!Object.keys(process.env).some((name) => /^(https?|all)_proxy$/i.test(name)))
      await (await fetch(baseUrl, { method: "POST", body: "warm" })).text();
  } catch {
    // The child is then only slower.
  } finally {
    server.close().closeAllConnections();
  }
}
