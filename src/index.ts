import { type ExtensionAPI, VERSION } from "@earendil-works/pi-coding-agent";
import { CHILD_VARIABLE } from "./contract/environment.ts";

const OLDEST_PI = "1.9.1";

export default async function dede(pi: ExtensionAPI): Promise<void> {
  if (process.env[CHILD_VARIABLE] === "1") return;
  // The rest is loaded after this check, because an older Pi lacks what it imports.
  if (VERSION.localeCompare(OLDEST_PI, "en", { numeric: true }) >= 0)
    return (await import("./extension.ts")).register(pi);
  const message = `pi-dede is off: it needs Pi ${OLDEST_PI} or newer, and this is ${VERSION}. Run: pi update`;
  pi.on("session_start", (_, ctx) => (ctx.hasUI ? ctx.ui.notify(message, "error") : console.error(message)));
}
