import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";

/** Asks the model for a memory after each run and at exit, saves it, and tells each run how many there are. */
export default function memory(pi: ExtensionAPI) {
  let memories = 0;
  async function remember(_: unknown, { model, modelRegistry }: ExtensionContext) {
    if (!model) return;
    const question = { role: "user", content: "What is worth remembering?", timestamp: Date.now() } as const;
    const { content } = await modelRegistry.complete(model, { messages: [question] });
    writeFileSync(join(getAgentDir(), `memory-${randomUUID()}.json`), JSON.stringify(content));
    memories++;
  }
  pi.on("agent_end", remember);
  pi.on("session_shutdown", remember);
  pi.on("before_agent_start", () => ({
    message: { customType: "memory", content: `You have ${memories} memories.`, display: false },
  }));
}
