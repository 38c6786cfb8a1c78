import { mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

export const repository = resolve(import.meta.dirname, "../..");
export const cacheRoot = join(repository, "node_modules/.cache/pi-dede");

/** A socket's path may have 103 bytes on macOS, whose own TMPDIR takes more than half of them. */
const LONGEST_TMPDIR = 20;

/** The Pi under test: ours, or the installed package that DEDE_TEST_PI names. */
export function piPackage(): { folder: string; version: string; cli: string } {
  const folder = resolve(process.env.DEDE_TEST_PI || join(repository, "node_modules/@earendil-works/pi-coding-agent"));
  const { bin, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  return { folder, version, cli: resolve(folder, bin.pi) };
}

/** A new folder whose path has no link in it, and is short enough to hold sockets. */
export function makeScratchFolder(prefix: string): string {
  const usual = realpathSync(tmpdir());
  const parent = usual.length <= LONGEST_TMPDIR || process.platform === "win32" ? usual : realpathSync("/tmp");
  return mkdtempSync(join(parent, prefix));
}
