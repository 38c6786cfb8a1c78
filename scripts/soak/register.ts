import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Sandbox } from "../harness/sandbox.ts";

/** A lane's field that names its process in the register. */
export const markOf = (id: string) => ({ env: { SOAK_LANE: id } });

function signal(pid: number, name: NodeJS.Signals | 0) {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** The child Pis of a sandbox, each of which signs in as it starts. */
export class Register {
  readonly #folder: string;

  constructor({ root, env }: Sandbox) {
    this.#folder = join(root, "register");
    mkdirSync(this.#folder);
    env.SOAK_REGISTER = this.#folder;
    env.NODE_OPTIONS = `--import=${new URL("./sign-in.js", import.meta.url)}`;
  }

  /** It forgets the dead, whose pids may go to strangers. */
  alive() {
    return readdirSync(this.#folder).flatMap((name) => {
      const pid = Number.parseInt(name, 10);
      if (signal(pid, 0)) return { pid, lane: name.slice(name.indexOf("-") + 1) };
      rmSync(join(this.#folder, name));
      return [];
    });
  }

  kill(id: string) {
    for (const { pid, lane } of this.alive()) if (lane === id) signal(pid, "SIGKILL");
  }
}
