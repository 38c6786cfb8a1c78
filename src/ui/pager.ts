import { type ExtensionCommandContext, rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, type Keybinding, type KeybindingsManager, matchesKey, type TUI } from "@earendil-works/pi-tui";
import { clipped, DOT } from "./blocks.ts";

export type Screen = Pick<TUI, "requestRender"> & { terminal: { rows: number } };

export interface Page {
  /** The rows that stay at the top. */
  head: string[];
  body: readonly string[];
}

/** Two rules and the keys. */
const FRAME_ROWS = 3;

/** A full screen of text that scrolls. With `followsEnd`, it starts at the end and stays there as the text grows. */
export function pager(
  pageAt: (width: number) => Page,
  followsEnd: boolean,
  { tui, theme, keys, close }: { tui: Screen; theme: Theme; keys: KeybindingsManager; close(): void },
): Component {
  let top = followsEnd ? Number.POSITIVE_INFINITY : 0;
  let height = 1;
  let lastTop = 0;
  const scroll = (by: number): void => {
    const next = Math.max(0, Math.min(top, lastTop) + by);
    top = by > 0 && next >= lastTop ? Number.POSITIVE_INFINITY : next;
    tui.requestRender();
  };
  return {
    render(width) {
      const { head, body } = pageAt(width);
      height = Math.max(1, tui.terminal.rows - FRAME_ROWS - head.length);
      lastTop = Math.max(0, body.length - height);
      const first = Math.min(top, lastTop);
      const place = lastTop > 0 ? `${first + 1}-${first + height} of ${body.length}` : "";
      const hints = [rawKeyHint("esc/q", "close"), rawKeyHint("↑↓ pgup/pgdn home/end", "scroll"), place];
      const rule = theme.fg("border", "─".repeat(width));
      const rows = Array.from({ length: height }, (_, index) => body[first + index] ?? "");
      const frame = [...head, rule, ...rows, rule, `  ${hints.filter(Boolean).join(theme.fg("dim", DOT))}`];
      return frame.slice(0, tui.terminal.rows).map((row) => clipped(row, width));
    },
    handleInput(data) {
      const is = (key: Keybinding): boolean => keys.matches(data, key);
      if (is("tui.select.cancel") || matchesKey(data, "escape") || matchesKey(data, "q")) close();
      else if (is("tui.select.up")) scroll(-1);
      else if (is("tui.select.down")) scroll(1);
      else if (is("tui.select.pageUp")) scroll(-height);
      else if (is("tui.select.pageDown") || matchesKey(data, "space")) scroll(height);
      else if (matchesKey(data, "home")) scroll(Number.NEGATIVE_INFINITY);
      else if (matchesKey(data, "end")) scroll(Number.POSITIVE_INFINITY);
    },
    handleMouse({ type, wheelDelta = 0 }) {
      if (type !== "wheel") return undefined;
      scroll(wheelDelta);
      return { handled: true };
    },
    invalidate() {},
  };
}

/** An overlay, because only an overlay gets the paging keys in Pi's fullscreen mode. */
export function showFullScreen(
  ctx: ExtensionCommandContext,
  view: (tui: Screen, theme: Theme, keys: KeybindingsManager, close: () => void) => Component,
): Promise<void> {
  return ctx.ui.custom<void>(view, { overlay: true, overlayOptions: { width: "100%", anchor: "top-left" } });
}
