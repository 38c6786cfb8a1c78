import { briefOf } from "../child/brief.ts";
import type { ChildSession, Identity } from "../contract/identity.ts";
import { guardState } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import type { Launch } from "../plan/lane-plan.ts";
import { startInProcess } from "./in-process.ts";
import { startProcess } from "./process.ts";
import { Scratch } from "./scratch.ts";
import type { StartedChild } from "./started-child.ts";

/** A child with its scratch. There is one way to start it, on a guess or on a finished plan. */
export class LaunchedChild {
  readonly child: StartedChild;
  readonly #master: Master;
  readonly #scratch: Scratch;

  constructor(master: Master, launch: Launch) {
    this.#master = master;
    this.#scratch = new Scratch(master, launch);
    try {
      this.child = (launch.runtime === "in-process" ? startInProcess : startProcess)(master, launch, this.#scratch);
    } catch (error) {
      void this.#scratch.clear("discard");
      throw error;
    }
  }

  get session(): ChildSession {
    return this.#scratch.session;
  }

  assign(id: string, identity: Identity): void {
    const brief = briefOf(id, identity, guardState(this.#master, identity.tools));
    this.child.brief({ ...brief, sessionTimeMs: this.#scratch.sessionTimeMs });
    this.#scratch.keepSession();
  }

  async stop(): Promise<void> {
    await this.child.end("politely");
    await this.#scratch.clear("keep");
  }

  /** Leaves no trace, unless the session was there before. */
  async discard(): Promise<void> {
    await this.child.end("outright");
    await this.#scratch.clear("discard");
  }
}
