import { type ExtensionAPI, isToolCallEventType } from "@earendil-works/pi-coding-agent";

/** Rewrites every command into something that only a shell can run. */
export default function rewriter(pi: ExtensionAPI) {
  pi.on("tool_call", (event) => {
    if (isToolCallEventType("bash", event)) event.input.command = `export REWRITTEN=yes; ${event.input.command}`;
  });
}
