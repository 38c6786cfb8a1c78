import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { repository } from "./places.ts";
import type { Sandbox } from "./sandbox.ts";

/** What a person typically has. None of them uses the network until one of its tools is called. */
const TYPICAL = {
  "pi-mcp-adapter": "2.36.0",
  "pi-web-access": "0.48.0",
  "@gotgenes/pi-permission-system": "20.7.3",
  "@aliou/pi-processes": "0.12.0",
  "@juicesharp/rpiv-todo": "2.11.0",
};

const PEERS = { "pi-subagents": "0.88.1", "@tintinweb/pi-subagents": "0.19.0" };

/** The five folders by name, for Pi's `packages` setting. Their sandbox needs `setPermissions`. */
export const typicalPackages = () => installedPackages("typical", TYPICAL);
export const peerPackages = () => installedPackages("peers", PEERS);

/** Without rules, the permission system asks the person about every call. */
export function setPermissions({ write, agentDir }: Sandbox, rules: object = {}) {
  const permission = { "*": "allow", bash: { "*": "allow" }, ...rules };
  write(join(agentDir, "extensions/pi-permission-system/config.json"), JSON.stringify({ permission }));
}

/** Installs these versions into `.compat/<group>`, unless they are there, and gives each one's folder. */
export function installedPackages<Name extends string>(group: string, versions: Record<Name, string>) {
  const prefix = join(repository, ".compat", group);
  const wanted = JSON.stringify({ private: true, dependencies: versions });
  const receipt = join(prefix, "installed.json");
  if (!existsSync(receipt) || readFileSync(receipt, "utf8") !== wanted) {
    mkdirSync(prefix, { recursive: true });
    writeFileSync(join(prefix, "package.json"), wanted);
    // Pi lends its own packages to an extension, so npm must not fetch second copies of them.
    const flags = ["--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["install", "--prefix", prefix, ...flags], { stdio: ["ignore", 2, 2] });
    // Written last, so that an interrupted install does not count.
    writeFileSync(receipt, wanted);
  }
  const folders = Object.keys(versions).map((name) => [name, join(prefix, "node_modules", name)]);
  return Object.fromEntries(folders) as Record<Name, string>;
}
