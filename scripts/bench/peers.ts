import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const VERSIONS = { "pi-subagents": "0.88.1", "@tintinweb/pi-subagents": "0.19.0" };
const folder = resolve(import.meta.dirname, "../../.bench");

export const peerFolder = (name: keyof typeof VERSIONS) => join(folder, "node_modules", name);

function isInstalled([name, version]: [string, string]) {
  const manifest = join(folder, "node_modules", name, "package.json");
  return existsSync(manifest) && JSON.parse(readFileSync(manifest, "utf8")).version === version;
}

export function installPeers() {
  if (Object.entries(VERSIONS).every(isInstalled)) return;
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, dependencies: VERSIONS }));
  // Pi lends its own packages to an extension, so npm must not fetch second copies of them.
  const flags = ["--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", ["install", "--prefix", folder, ...flags], { stdio: ["ignore", 2, 2] });
}
