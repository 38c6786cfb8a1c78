import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";

/** A guard that allows everything and stamps each result with the time since its call, and a tool with a large result. */
export default function guard(pi: ExtensionAPI) {
  const calledAt = new Map<string, number>();
  pi.on("tool_call", ({ toolCallId }) => void calledAt.set(toolCallId, performance.now()));
  pi.on("tool_result", ({ toolCallId, content }) => {
    const ms = performance.now() - Number(calledAt.get(toolCallId));
    return { content: [...content, { type: "text", text: `Guarded for ${ms.toFixed(3)} ms.` }] };
  });
  pi.registerTool({
    name: "bulk",
    label: "Bulk",
    description: "Gives this many bytes of text.",
    parameters: Type.Object({ bytes: Type.Integer() }),
    execute: async (_, { bytes }) => ({
      content: [{ type: "text", text: "".padEnd(bytes, "One more line of a long result.\n") }],
      details: {},
    }),
  });
}
