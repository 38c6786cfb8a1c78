import { type ExtensionCommandContext, rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type Keybinding, type KeybindingsManager, matchesKey, type TUI } from "@earendil-works/pi-tui";
import { isLive, type LaneResult } from "../contract/result.ts";
import { messageOf } from "../text/plain.ts";
import { clipped, DOT, indented, inline, markdown } from "./blocks.ts";
import { assignmentOf, headings, laneDetail, latest, progress } from "./lane.ts";

const REFRESH_MS = 250;
/** Three rows of status, two rules and the keys. */
const FRAME_ROWS = 6;

type Screen = Pick<TUI, "requestRender"> & { terminal: { rows: number } };

export function laneView(
  read: () => LaneResult,
  tui: Screen,
  theme: Theme,
  keys: KeybindingsManager,
  close: () => void,
): Component & { dispose(): void } {
  let lane = read();
  let trouble = "";
  let answer = markdown(theme);
  let body: { width: number; rows: string[] } | undefined;
  /** Infinity follows the end as it grows. */
  let top = isLive(lane) ? Number.POSITIVE_INFINITY : 0;

  const height = (): number => Math.max(1, tui.terminal.rows - FRAME_ROWS);
  const lastTop = (): number => Math.max(0, (body?.rows.length ?? 0) - height());
  const scroll = (by: number): void => {
    const next = Math.max(0, Math.min(top, lastTop()) + by);
    top = by > 0 && next >= lastTop() ? Number.POSITIVE_INFINITY : next;
    tui.requestRender();
  };
  const timer = setInterval(() => {
    try {
      lane = read();
      trouble = "";
    } catch (error) {
      // A throw in a timer would end Pi.
      trouble = theme.fg("error", inline(`Not up to date: ${messageOf(error)}`));
    }
    body = undefined;
    tui.requestRender();
  }, REFRESH_MS);

  return {
    render(width) {
      const inner = width - 2;
      const [name = "", ...goal] = headings([assignmentOf(lane)], theme, width, true).flat();
      if (body?.width !== width)
        body = { width, rows: [...goal, ...indented(laneDetail(lane, theme, inner, answer(lane.finalText, inner)))] };
      const { rows } = body;
      const first = Math.min(top, lastTop());
      const place = lastTop() > 0 ? `${first + 1}-${first + height()} of ${rows.length}` : "";
      const hints = [rawKeyHint("esc/q", "close"), rawKeyHint("↑↓ pgup/pgdn home/end", "scroll"), place];
      const rule = theme.fg("border", "─".repeat(width));
      const frame = [
        name,
        ...indented([trouble || latest(lane, theme), progress(lane, theme, width)]),
        rule,
        ...Array.from({ length: height() }, (_, index) => rows[first + index] ?? ""),
        rule,
        `  ${hints.filter(Boolean).join(theme.fg("dim", DOT))}`,
      ];
      return frame.slice(0, tui.terminal.rows).map((row) => clipped(row, width));
    },
    handleInput(data) {
      const is = (key: Keybinding): boolean => keys.matches(data, key);
      if (is("tui.select.cancel") || matchesKey(data, "escape") || matchesKey(data, "q")) close();
      else if (is("tui.select.up")) scroll(-1);
      else if (is("tui.select.down")) scroll(1);
      else if (is("tui.select.pageUp")) scroll(-height());
      else if (is("tui.select.pageDown")) scroll(height());
      else if (matchesKey(data, "home")) scroll(Number.NEGATIVE_INFINITY);
      else if (matchesKey(data, "end")) scroll(Number.POSITIVE_INFINITY);
    },
    handleMouse({ type, wheelDelta = 0 }) {
      if (type !== "wheel") return undefined;
      scroll(wheelDelta);
      return { handled: true };
    },
    invalidate() {
      answer = markdown(theme);
      body = undefined;
    },
    dispose: () => clearInterval(timer),
  };
}

/** An overlay, because only an overlay gets the paging keys in Pi's fullscreen mode. */
export async function showLane(ctx: ExtensionCommandContext, read: () => LaneResult): Promise<void> {
  await ctx.ui.custom<void>((tui, theme, keys, done) => laneView(read, tui, theme, keys, done), {
    overlay: true,
    overlayOptions: { width: "100%", anchor: "top-left" },
  });
}
