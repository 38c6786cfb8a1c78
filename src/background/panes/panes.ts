import { mkdirSync } from "node:fs";
import { newHandle } from "../../contract/ids.ts";
import { laneResult } from "../../contract/lane-result.ts";
import type { LaneHeading, LaneResult } from "../../contract/result.ts";
import type { Delegation } from "../../delegation/delegation.ts";
import type { LanePlan } from "../../plan/lane-plan.ts";
import type { Starter } from "../../storage/journal/records.ts";
import type { PaneFile } from "../../storage/pane-folder.ts";
import { createSessionFile } from "../../storage/sessions/session-file.ts";
import { messageOf, oneLine } from "../../text/plain.ts";
import { emptyReport } from "../../turn/fold.ts";
import type { BackgroundChild } from "../background-child.ts";
import type { Tracker } from "../tracker.ts";
import type { MultiplexerName } from "./multiplexers/choose.ts";
import { launchPane, preparePane } from "./pane-process.ts";

/** Gives panes their tasks. A pane runs its own turns and writes its own journal. */
export class Panes {
  /** Settles when no pane is being opened. A multiplexer places each by where the last one went. */
  opening: Promise<unknown> = Promise.resolve();
  readonly #delegation: Delegation;
  readonly #tracker: Tracker;

  constructor(delegation: Delegation, tracker: Tracker) {
    this.#delegation = delegation;
    this.#tracker = tracker;
  }

  get open(): BackgroundChild[] {
    return [...this.#tracker.children.values()].filter(({ pane, liveness }) => pane && liveness !== "dead");
  }

  /** Posts a task, and opens the pane if it is new or gone. The pane steers its turn or starts the next. */
  async send(plan: LanePlan, by: Starter, preferred: MultiplexerName | undefined): Promise<LaneResult> {
    const child = this.#tracker.child(plan.origin.kind === "new" ? newHandle() : plan.origin.lineage.handle);
    let letter: string | undefined;
    try {
      this.#tracker.follow(child);
      const { pane, heading } = this.#describe(child, plan);
      letter = child.folder.post({ version: 1, by, heading, task: plan.task });
      if (child.liveness === "dead") await this.#launch(child, pane, preferred);
      this.#tracker.refresh(child);
      return child.withAttach(laneResult(heading, emptyReport(heading.model, "running")));
    } catch (error) {
      // The caller hears of the failure, so no journal may report it again.
      if (letter) child.folder.removeLetter(letter);
      if (plan.origin.kind === "new") this.#tracker.forget(child);
      else this.#tracker.refresh(child);
      const errorMessage = oneLine(`The pane could not be opened. ${messageOf(error)}`, 600);
      return laneResult(plan.heading, { ...emptyReport(plan.heading.model, "failed"), errorMessage });
    }
  }

  /** Saves who the pane is, and gives the heading of this task. Only a duty can change after the first. */
  #describe(child: BackgroundChild, plan: LanePlan): { pane: PaneFile; heading: LaneHeading } {
    const { master, lockFolder } = this.#delegation;
    const { identity, source } = plan.launch;
    mkdirSync(child.folder.path, { recursive: true, mode: 0o700 });
    const session =
      source.kind === "existing"
        ? source.session
        : createSessionFile(master, child.folder.path, source.kind === "fork" ? source.point : undefined);
    const duty = plan.heading.duty ?? child.pane?.heading.duty;
    const place = { handle: child.handle, sessionId: session.id, sessionFile: session.file, ...(duty && { duty }) };
    const heading = { ...plan.heading, ...place };
    const first: PaneFile = child.pane ?? { version: 1, heading, identity, session, lockFolder };
    child.pane = { ...first, heading: { ...first.heading, ...place } };
    child.folder.write(child.pane);
    return { pane: child.pane, heading };
  }

  async #launch(child: BackgroundChild, pane: PaneFile, preferred: MultiplexerName | undefined): Promise<void> {
    const { master } = this.#delegation;
    preparePane(master, child.folder, pane);
    child.saved.exitCause = undefined;
    delete child.saved.state.question;
    child.look();
    const opened = this.opening.then(() => launchPane(master, child.folder, pane, preferred));
    this.opening = opened.catch(() => {});
    child.pane = await opened;
  }
}
