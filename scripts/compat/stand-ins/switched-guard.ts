import { type ExtensionAPI, isToolCallEventType } from "@earendil-works/pi-coding-agent";

/** `/freeze name` forbids writing that file. The name is only in this copy's memory. */
export default function switchedGuard(pi: ExtensionAPI) {
  let frozen: string | undefined;
  pi.registerCommand("freeze", {
    handler: async (name) => {
      frozen = name;
    },
  });
  pi.on("tool_call", (event) => {
    if (frozen && isToolCallEventType("write", event) && event.input.path.endsWith(frozen))
      return { block: true, reason: `${frozen} is frozen.` };
  });
}
