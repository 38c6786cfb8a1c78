import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import dede from "../index.ts";

/** The installed package's entry. Pi lists an extension under the name of its entry's folder. */
export default (pi: ExtensionAPI): Promise<void> => dede(pi, import.meta.url);
