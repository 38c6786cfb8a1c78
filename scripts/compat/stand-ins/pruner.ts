import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** Folds each finished run into a summary. It knows messages by their places, so any other conversation spoils it. */
export default function pruner(pi: ExtensionAPI) {
  let seen: string[] = [];
  let folded: string[] = [];
  pi.on("agent_end", () => {
    folded = seen;
  });
  pi.on("context", ({ messages }) => {
    seen = messages.map((message) => (message.role === "user" ? JSON.stringify(message.content) : ""));
    // The last message of a run is the answer, which no request of that run held.
    const rest = messages.slice(folded.length + 1);
    if (folded.length === 0) return;
    return { messages: [{ role: "user", content: `Earlier: ${folded.join(" ")}`, timestamp: 0 }, ...rest] };
  });
}
