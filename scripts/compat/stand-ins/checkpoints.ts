import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** Keeps a ref for each turn, and at start-up deletes those of earlier sessions. */
export default function checkpoints(pi: ExtensionAPI) {
  let turns = 0;
  pi.on("session_start", async () => {
    const { stdout } = await pi.exec("git", ["for-each-ref", "--format=%(refname)", "refs/checkpoints"]);
    for (const ref of stdout.split("\n").filter(Boolean)) await pi.exec("git", ["update-ref", "-d", ref]);
  });
  pi.on("turn_start", async () => {
    await pi.exec("git", ["update-ref", `refs/checkpoints/${process.pid}-${++turns}`, "HEAD"]);
  });
}
