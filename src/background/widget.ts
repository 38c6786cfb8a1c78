import type { ChildRow } from "../contract/child-row.ts";
import type { Master } from "../host/master.ts";
import { attempt } from "../processes/timing.ts";
import { childrenWidget } from "../ui/widget.ts";

const KEY = "dede";
const TICK_MS = 1000;

/** Shows the widget while there is a row for it, and keeps its clocks moving while one is at work. */
export class Widget {
  /** Background workflows, which have no journal. */
  readonly extraRows = new Set<() => ChildRow>();
  readonly #master: Master;
  readonly #childRows: () => ChildRow[];
  #requestFrame: (() => void) | undefined;
  #tick: NodeJS.Timeout | undefined;
  #drawn = "[]";

  constructor(master: Master, childRows: () => ChildRow[]) {
    this.#master = master;
    this.#childRows = childRows;
    master.ended.addEventListener("abort", () => clearTimeout(this.#tick));
  }

  update(): void {
    if (this.#master.ended.aborted || this.#master.ctx.mode !== "tui") return;
    const { ui } = this.#master.ctx;
    const rows = (): ChildRow[] => [...this.#childRows(), ...[...this.extraRows].map((row) => row())];
    const now = rows();
    clearTimeout(this.#tick);
    if (now.some(({ state }) => state === "running" || state === "queued"))
      this.#tick = setTimeout(() => attempt(() => this.update()), TICK_MS).unref();
    const drawn = JSON.stringify(now);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    if (now.length === 0) {
      this.#requestFrame = undefined;
      ui.setWidget(KEY, undefined);
    } else if (this.#requestFrame) this.#requestFrame();
    else
      ui.setWidget(KEY, (tui, theme) => {
        this.#requestFrame = () => tui.requestRender();
        return childrenWidget(rows)(tui, theme);
      });
  }
}
