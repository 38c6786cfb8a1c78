import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { secretsOf, writeBrief } from "../child/brief.ts";
import { FOLDER_VARIABLE, ONLINE_VARIABLE } from "../contract/environment.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { endProcessTree } from "../processes/process-tree.ts";
import { type ChildEvent, TASK_INTERCEPTED } from "../turn/child.ts";
import { childEnvironment, commandLine } from "./command-line.ts";
import { RpcChannel } from "./rpc-channel.ts";
import type { Scratch } from "./scratch.ts";
import type { StartedChild } from "./started-child.ts";

const BOOTSTRAP = fileURLToPath(new URL("../child/bootstrap.ts", import.meta.url));

function spawnPi(master: Master, { identity }: Launch, scratch: Scratch): ChildProcessWithoutNullStreams {
  const [program = "", ...args] = commandLine(master, identity, BOOTSTRAP, scratch.session.file);
  const controls = { [FOLDER_VARIABLE]: scratch.folder, [ONLINE_VARIABLE]: process.env.PI_OFFLINE ? "" : "1" };
  return spawn(program, [...args, "--mode", "rpc", "--offline", "--no-themes"], {
    cwd: master.cwd,
    env: childEnvironment(master, identity, controls),
    // In its own group, it is out of reach of the terminal's Ctrl+C, and can be ended whole.
    detached: process.platform !== "win32",
    windowsHide: true,
  });
}

/** The master's own Pi in RPC mode. */
export function startProcess(master: Master, launch: Launch, scratch: Scratch): StartedChild {
  const pi = spawnPi(master, launch, scratch);
  scratch.guard(pi.pid ?? 0);
  const listeners = new Set<(event: ChildEvent) => void>();
  const channel = new RpcChannel(pi, [...secretsOf(launch.identity), master.args.apiKey], (event) => {
    for (const listener of listeners) listener(event);
  });
  const ignore = (): void => {};
  const takeUnread = (): Promise<string[]> =>
    channel.send({ type: "clear_queue" }).then(
      (queues) => (queues as { steering?: string[] } | undefined)?.steering ?? [],
      () => [],
    );

  return {
    get isAlive() {
      return pi.exitCode === null && pi.signalCode === null;
    },
    brief: (brief) => writeBrief(scratch.folder, brief),
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    async prompt(message) {
      const taken = (await channel.send({ type: "prompt", message })) as { disposition?: string } | undefined;
      if (taken?.disposition === "handled") throw new Error(TASK_INTERCEPTED);
    },
    steer: (message) => channel.send({ type: "steer", message }).then(ignore, ignore),
    takeUnread,
    async abort() {
      // An abort leaves the queue, and a later turn would find the warning there.
      void takeUnread();
      await channel.send({ type: "abort" }).catch(ignore);
    },
    end: (how) => endProcessTree(pi, how),
  };
}
