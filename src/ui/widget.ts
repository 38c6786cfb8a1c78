import type { Theme } from "@earendil-works/pi-coding-agent";
import type { Component, TUI } from "@earendil-works/pi-tui";
import type { ChildRow } from "../contract/child-row.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { oneLine } from "../text/plain.ts";
import { clipped, DOT, inline, padded, statusColor, statusGlyph, statusWord, widest } from "./blocks.ts";

const MAX_ROWS = 6;
const URGENCY: readonly ChildRow["state"][] = ["needs input", "unknown", "running", "queued", "idle", "closed"];

/** One aligned row for each child. `among` are the children from which the row must tell it. */
export function childTable(
  shown: readonly ChildRow[],
  theme: Theme,
  isWide: boolean,
  among: readonly ChildRow[],
): string[] {
  // Names may repeat between calls, and then only the handle says which child is meant.
  const namesakes = Map.groupBy(among, ({ id }) => id);
  const table = shown.map((child) => {
    const state = child.isDoubtful && child.state === "succeeded" ? "doubtful" : child.state;
    const hasNamesake = (namesakes.get(child.id)?.length ?? 0) > 1;
    return [
      `${statusGlyph(theme, state)} ${theme.bold(oneLine(child.id, isWide ? 40 : 20))}`,
      theme.fg(statusColor(state), statusWord(state)),
      theme.fg("dim", formatDuration(child.durationMs).padStart(5)),
      theme.fg("dim", formatCost(child.cost)),
      isWide ? theme.fg("dim", child.runtime) : "",
      isWide || hasNamesake ? theme.fg("dim", oneLine(child.handle, 40)) : "",
      theme.fg("muted", inline(child.doing ?? "")),
    ];
  });
  const widths = (table[0] ?? []).map((_, column) => widest(table.map((cells) => cells[column] ?? "")));
  return table.map((cells) =>
    cells
      .map((cell, column) => padded(cell, widths[column] ?? 0))
      .filter(Boolean)
      .join("  ")
      .trimEnd(),
  );
}

function widgetRows(children: readonly ChildRow[], theme: Theme, width: number): string[] {
  const sorted = children.toSorted((one, other) => URGENCY.indexOf(one.state) - URGENCY.indexOf(other.state));
  const shown = sorted.length > MAX_ROWS ? sorted.slice(0, MAX_ROWS - 1) : sorted;
  const rows = childTable(shown, theme, width >= 100, children);
  const hidden = sorted.length - shown.length;
  return hidden > 0 ? [...rows, theme.fg("dim", `… ${hidden} more${DOT}/dede list`)] : rows;
}

/** Reads `rows` on each frame, so its owner only has to ask for one. */
export function childrenWidget(rows: () => ChildRow[]): (tui: TUI, theme: Theme) => Component {
  return (_tui, theme) => ({
    render: (width) => widgetRows(rows(), theme, width).map((row) => clipped(` ${row}`, width)),
    invalidate() {},
  });
}
