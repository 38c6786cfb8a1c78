import type { ExtensionAPI, ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import { DECLINED_ENTRY } from "../turn/pi-events.ts";

/**
 * Nobody is there to answer. The methods are replaced, because a dialog opened during start-up
 * cannot be answered over RPC: Pi reads its input only afterwards.
 */
export function declineDialogs(pi: ExtensionAPI, ui: ExtensionUIContext): void {
  const decline = async (question: string): Promise<undefined> => {
    pi.appendEntry(DECLINED_ENTRY, question);
  };
  ui.select = decline;
  ui.input = decline;
  ui.editor = decline;
  ui.confirm = (title, message) => decline([title, message].filter(Boolean).join(": ")).then(() => false);
}
