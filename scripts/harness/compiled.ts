import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheRoot, piPackage } from "./places.ts";

const BUN_VERSION = "1.5.0";
/** As in Pi's own `build:binary` script. */
const BUILD_FLAGS = [
  "--compile",
  "--compile-autoload-package-json",
  "--no-compile-autoload-bunfig",
  "--no-compile-autoload-dotenv",
];

/** The Pi under test as a compiled binary. The first call builds it, and fetches Bun with npm. */
export function compiledPi(): string {
  const { folder, version } = piPackage();
  const built = cachedFolder(`pi-${version}-bun-${BUN_VERSION}`, (draft) => {
    run(bun(), ["build", ...BUILD_FLAGS, join(folder, "dist/bun/cli.js"), "--outfile", "pi"], draft);
    // The binary looks for these beside itself.
    cpSync(join(folder, "package.json"), join(draft, "package.json"));
    cpSync(join(folder, "dist/modes/interactive/theme"), join(draft, "theme"), { recursive: true });
  });
  return join(built, "pi");
}

function bun(): string {
  // The package `bun` only picks one of these, in an install script.
  const name = `@oven/bun-${process.platform}-${process.arch === "arm64" ? "aarch64" : process.arch}`;
  const installed = cachedFolder(`bun-${BUN_VERSION}`, (draft) => {
    writeFileSync(join(draft, "package.json"), JSON.stringify({ dependencies: { [name]: BUN_VERSION } }));
    run("npm", ["install", "--prefix", draft, "--ignore-scripts", "--no-audit", "--no-fund"], draft);
  });
  return join(installed, "node_modules", name, "bin/bun");
}

/** The folder appears whole or not at all. Callers that race each fill a draft, and the first to finish wins. */
function cachedFolder(name: string, fill: (draft: string) => void): string {
  const folder = join(cacheRoot, name);
  if (existsSync(folder)) return folder;
  mkdirSync(cacheRoot, { recursive: true });
  const draft = mkdtempSync(`${folder}-draft-`);
  try {
    fill(draft);
    renameSync(draft, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

function run(program: string, args: string[], cwd: string) {
  // Bun would otherwise report a crash to its makers.
  execFileSync(program, args, { cwd, env: { ...process.env, DO_NOT_TRACK: "1" }, stdio: "pipe" });
}
