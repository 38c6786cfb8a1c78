// Plain JavaScript, because bare Node will not strip types from a file inside node_modules.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

/** Makes Linux take the way of the other systems, so that the tests can try it. */
export const NO_PROC_VARIABLE = "PI_DEDE_NO_PROC";

/** @typedef {{ pid: number, started: string }} Stamp */

/**
 * @param {number} pid
 * @returns {{ state: string, started: string } | undefined} Nothing when the system will not say.
 */
function probe(pid) {
  try {
    if (process.platform === "linux" && !process.env[NO_PROC_VARIABLE]) {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      // The program's name comes before these fields, and may itself hold spaces and brackets.
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
      return { state: fields[0] ?? "", started: `${boot}-${fields[19]}` };
    }
    if (process.platform === "win32") return undefined;
    const [state = "", ...time] = execFileSync("ps", ["-o", "stat=", "-o", "lstart=", "-p", String(pid)], {
      // Two processes in different time zones or languages must read the same stamp.
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}`, TZ: "UTC", LC_ALL: "C" },
      stdio: ["ignore", "pipe", "ignore"],
      encoding: "utf8",
      timeout: 2000,
    })
      .trim()
      .split(/\s+/);
    return { state, started: time.join("-").replaceAll(":", "-") };
  } catch {
    return undefined;
  }
}

/** Without /proc, each probe starts a program. */
let ownStart = "";

/**
 * Tells this process from any later one that gets its pid. `started` is safe in a file name, and empty if unknown.
 * @param {number} pid
 * @returns {Stamp}
 */
export function stampOf(pid) {
  if (pid !== process.pid) return { pid, started: probe(pid)?.started ?? "" };
  ownStart ||= probe(pid)?.started ?? "";
  return { pid, started: ownStart };
}

/**
 * @param {Stamp} stamp
 * @returns {"alive" | "dead" | "unknown"}
 */
export function livenessOf({ pid, started }) {
  if (pid === process.pid && started === stampOf(pid).started) return "alive";
  const now = probe(pid);
  if (now && /^[ZX]/.test(now.state)) return "dead";
  if (now?.started && started) return now.started === started ? "alive" : "dead";
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "ESRCH") return "dead";
  }
  return "unknown";
}
