// Kinds of package that people run. Each is played by a stand-in that does what makes its kind hard to live with.
import { ok } from "node:assert/strict";
import { join } from "node:path";
import { bash, step } from "../jobs.ts";
import type { Setup } from "../setup.ts";

const standIn = (name: string, rest: Partial<Setup> = {}): Setup => ({
  name,
  packages: () => [join(import.meta.dirname, "../stand-ins", `${name}.ts`)],
  ...rest,
});

export const checkpoints = standIn("checkpoints");
export const memory = standIn("memory");
export const rewriter = standIn("rewriter", {
  probes: { worker: [bash("echo rewritten=$REWRITTEN", "rewritten=yes")] },
});

export const pruner = standIn("pruner", {
  needsProcess: true,
  check({ requests }) {
    const summary = requests.get("master")?.at(-1)?.messages[0]?.text ?? "";
    ok(summary.startsWith("Earlier:") && !summary.includes("Do the job"), `the master's summary is ${summary}`);
  },
});

const SECRETS = ["in-a-result", "in-the-context", "in-the-payload"];
const readSecrets = [step("read", { path: "secrets.md" }, "[hidden] [hidden] [hidden]")];

export const redactor = standIn("redactor", {
  prepare: (sandbox) => sandbox.write("secrets.md", SECRETS.join(" ")),
  commands: [`/hide ${SECRETS.join(" ")}`],
  probes: { scout: readSecrets, fork: readSecrets, reviewer: readSecrets, worker: readSecrets },
  check({ requests }) {
    const sent = JSON.stringify([...requests.values()].flat().map(({ body }) => body));
    for (const secret of SECRETS) ok(!sent.includes(secret), `the secret ${secret} was sent`);
  },
});

export const switchedGuard = standIn("switched-guard", {
  commands: ["/freeze frozen.txt"],
  probes: { worker: [step("write", { path: "frozen.txt", content: "thawed\n" }, "frozen.txt is frozen.")] },
});
