import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getPackageDir } from "@earendil-works/pi-coding-agent";

/** The master's own Pi. PATH may hold another, and under the SDK `argv[1]` is the host program. */
export function piCommand(): [program: string, ...args: string[]] {
  // A compiled Pi is its own interpreter, and its entry is inside the binary.
  if (/\$bunfs|~BUN/.test(process.argv[1] ?? "")) return [process.execPath];
  const manifest = join(getPackageDir(), "package.json");
  const script = join(getPackageDir(), JSON.parse(readFileSync(manifest, "utf8")).bin?.pi ?? "(no bin.pi)");
  if (!existsSync(script)) throw new Error(`Pi's executable was not found. Tried ${script}, as ${manifest} says.`);
  return [process.execPath, script];
}
