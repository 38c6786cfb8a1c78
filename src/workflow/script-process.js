// A thread's heap limit does not protect its process: when one allocation overshoots the limit, as a growing array's
// does, V8 aborts them all. So the script's thread lives here, and this thread stays free to watch it.
import { Worker } from "node:worker_threads";

/** @import { FromScript, ScriptJob } from "./protocol.ts" */

const WATCH_MS = 20;

/** @returns {void} */
function die() {
  process.kill(process.pid, "SIGKILL");
}

/** @param {string} message @returns {void} */
function fail(message) {
  process.send?.(/** @satisfies {FromScript} */ ({ type: "failed", error: { message } }), die);
}

process.once("message", (/** @type {ScriptJob} */ job) => {
  const outOfMemory = `The script ran out of memory; it may use ${job.limits.heapMb} MB.`;
  const worker = new Worker(new URL("./script-worker.js", import.meta.url), {
    workerData: job,
    resourceLimits: { maxOldGenerationSizeMb: job.limits.heapMb },
  });
  process.on("message", (reply) => worker.postMessage(reply));
  worker.on("message", (message) => process.send?.(message));
  worker.on("error", (/** @type {NodeJS.ErrnoException} */ error) =>
    fail(error.code === "ERR_WORKER_OUT_OF_MEMORY" ? outOfMemory : error.message),
  );
  setInterval(() => {
    if (!process.connected) die();
    // Buffers lie outside the heap and its limit.
    if (process.memoryUsage.rss() > job.limits.processMb * 2 ** 20) fail(outOfMemory);
  }, WATCH_MS);
});
