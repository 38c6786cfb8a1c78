import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type ExtensionAPI, VERSION } from "@earendil-works/pi-coding-agent";
import { CHILD_VARIABLE } from "./contract/environment.ts";

const OLDEST_PI = "1.9.1";
const LOADED_CHANNEL = "pi-dede:loaded";

const hasDependencies = (folder: string): boolean =>
  existsSync(join(folder, "node_modules", "execa")) || (dirname(folder) !== folder && hasDependencies(dirname(folder)));

function obstacle(): string | undefined {
  if (VERSION.localeCompare(OLDEST_PI, "en", { numeric: true }) < 0)
    return `it needs Pi ${OLDEST_PI} or newer, and this is ${VERSION}. Run: pi update`;
  const root = realpathSync(fileURLToPath(new URL("..", import.meta.url)));
  // Pi installs no dependencies for a local path.
  if (!hasDependencies(root)) return `its dependencies are missing. Run npm install in ${root}, and restart Pi.`;
}

/** A person may have it installed and name it with `-e` too. The first to load serves. */
function isSecondCopy({ events }: ExtensionAPI, entry: string): boolean {
  const question = { entry, isSecond: false };
  events.emit(LOADED_CHANNEL, question);
  events.on(LOADED_CHANNEL, (later) => {
    Object(later).isSecond ||= Object(later).entry !== entry;
  });
  return question.isSecond;
}

export default async function dede(pi: ExtensionAPI, entry = import.meta.url): Promise<void> {
  if (process.env[CHILD_VARIABLE] === "1" || isSecondCopy(pi, entry)) return;
  const why = obstacle();
  // The rest is loaded after this check, because what it imports may not be there.
  if (!why) return (await import("./extension.ts")).register(pi);
  const message = `pi-dede is off: ${why}`;
  pi.on("session_start", (_, ctx) => (ctx.hasUI ? ctx.ui.notify(message, "error") : console.error(message)));
}
