// Installs what a fresh clone lacks, then runs a command. This must work on Node 18 and before `npm ci`.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const prefix = join(root, ".tools");
const folders = [join(prefix, "bin"), join(root, "node_modules", ".bin"), ...(process.env.PATH ?? "").split(delimiter)];
const env = { ...process.env, PATH: folders.join(delimiter) };

const panes = process.argv[2] === "--panes";
const [command, ...args] = process.argv.slice(panes ? 3 : 2);
if (!command) fail("Usage: node scripts/with-tools.mjs [--panes] <command> [args]");

installPrograms();
installPackages();

const child = spawn(command, args, { env, stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGTERM", "SIGHUP"])) process.on(signal, () => child.kill(signal));
// The terminal sends Ctrl+C to the command too. Wait for it to clean up.
process.on("SIGINT", () => {});
child.on("error", (error) => fail(`Could not run ${command}: ${error.message}`));
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));

function missingPrograms() {
  return [
    { name: "Node.js 22.19 or newer", spec: "nodejs=24", present: hasRecentNode() },
    { name: "ripgrep (rg)", spec: "ripgrep", present: isOnPath("rg") },
    { name: "fd", spec: "fd-find", present: isOnPath("fd") },
    { name: "tmux", spec: "tmux", present: !panes || isOnPath("tmux") },
    { name: "zellij", spec: "zellij", present: !panes || isOnPath("zellij") },
  ].filter(({ present }) => !present);
}

function installPrograms() {
  const missing = missingPrograms();
  if (missing.length === 0) return;
  const names = missing.map(({ name }) => name).join(", ");
  const advice = `Install these and put them on PATH: ${names}.`;
  // Their shell set-up defines a function and one of these variables, and may leave the program off PATH.
  const installer = ["micromamba", "conda"].find(isOnPath) ?? (process.env.MAMBA_EXE || process.env.CONDA_EXE);
  if (!installer) fail(`${advice}\nOr install micromamba or conda, and this command will fetch them into .tools/.`);

  console.error(`Fetching from conda-forge into .tools/: ${names}`);
  const action = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  const specs = missing.map(({ spec }) => spec);
  const fetched = succeeds(installer, [
    action,
    "-y",
    "-q",
    "-p",
    prefix,
    "-c",
    "conda-forge",
    "--override-channels",
    ...specs,
  ]);
  if (!fetched || missingPrograms().length > 0) fail(`${installer} could not fetch them. ${advice}`);
}

function installPackages() {
  // npm writes this file last, so an interrupted install does not count.
  const installed = statSync(join(root, "node_modules", ".package-lock.json"), { throwIfNoEntry: false });
  if (installed && installed.mtimeMs >= statSync(join(root, "package-lock.json")).mtimeMs) return;
  console.error("Installing packages with npm ci");
  if (!succeeds("npm", ["ci", "--include=dev", "--no-audit", "--no-fund"])) fail("npm ci failed.");
}

/** Asks the Node that the command will get, which may not be the one running this file. */
function hasRecentNode() {
  const { stdout } = spawnSync("node", ["--version"], { env, encoding: "utf8" });
  const [major = 0, minor = 0] = (stdout ?? "").slice(1).split(".").map(Number);
  return major > 22 || (major === 22 && minor >= 19);
}

/** @param {string} program */
function isOnPath(program) {
  return folders.some((folder) => existsSync(join(folder, program)));
}

/**
 * Set-up reports on stderr, leaving stdout to the command.
 * @param {string} program
 * @param {string[]} programArgs
 */
function succeeds(program, programArgs) {
  return spawnSync(program, programArgs, { cwd: root, env, stdio: ["ignore", 2, 2] }).status === 0;
}

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(message);
  process.exit(1);
}
