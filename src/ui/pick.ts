import { type ExtensionCommandContext, rawKeyHint } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { plainText } from "../text/plain.ts";
import { clipped, DOT } from "./blocks.ts";

const ROWS = 12;

/** Lets the person choose a row, and gives its index. In a terminal the list scrolls, and typing narrows it. */
export async function pick(
  { ui, mode }: ExtensionCommandContext,
  title: string,
  rows: string[],
): Promise<number | undefined> {
  if (mode !== "tui") {
    const chosen = await ui.select(title, rows);
    return chosen !== undefined && rows.includes(chosen) ? rows.indexOf(chosen) : undefined;
  }
  const searchable = rows.map((row) => plainText(row).toLowerCase());
  return ui.custom<number | undefined>((tui, theme, keys, done) => {
    let filter = "";
    let matches = [...rows.keys()];
    let cursor = 0;
    const narrow = (text: string): void => {
      filter = text;
      // A match beyond the edge would show a row for no visible reason.
      const isMatch = (row = ""): boolean => row.slice(0, tui.terminal.columns).includes(text.toLowerCase());
      matches = [...rows.keys()].filter((index) => isMatch(searchable[index]));
      cursor = 0;
    };
    const move = (by: number): void => {
      cursor = Math.max(0, Math.min(matches.length - 1, cursor + by));
    };
    return {
      render(width) {
        const first = Math.max(0, Math.min(cursor - ROWS / 2, matches.length - ROWS));
        const shown = matches
          .slice(first, first + ROWS)
          .map((index) => (index === matches[cursor] ? theme.fg("accent", " → ") : "   ") + rows[index]);
        const place = matches.length > ROWS ? [theme.fg("dim", `${cursor + 1} of ${matches.length}`)] : [];
        const hints = [
          rawKeyHint("↑↓", "move"),
          rawKeyHint("enter", "choose"),
          rawKeyHint("esc", "close"),
          theme.fg("dim", filter ? `filter: ${filter}` : "type to filter"),
          ...place,
        ];
        const rule = theme.fg("border", "─".repeat(width));
        return [rule, ` ${theme.bold(title)}`, "", ...shown, "", ` ${hints.join(theme.fg("dim", DOT))}`, rule].map(
          (row) => clipped(row, width),
        );
      },
      handleInput(data) {
        if (keys.matches(data, "tui.select.cancel")) done(undefined);
        else if (keys.matches(data, "tui.select.confirm")) done(matches[cursor]);
        else if (keys.matches(data, "tui.select.up")) move(-1);
        else if (keys.matches(data, "tui.select.down")) move(1);
        else if (matchesKey(data, "backspace")) narrow(filter.slice(0, -1));
        else if (/^\P{Cc}+$/u.test(data)) narrow(filter + data);
        tui.requestRender();
      },
      invalidate() {},
    };
  });
}
