import type { Theme } from "@earendil-works/pi-coding-agent";
import type { Component, TUI } from "@earendil-works/pi-tui";
import type { ChildRow } from "../contract/child-row.ts";
import { formatCost, formatDuration } from "../text/figures.ts";
import { oneLine } from "../text/plain.ts";
import { clipped, DOT, inline, padded, statusColor, statusGlyph, widest } from "./blocks.ts";

const MAX_ROWS = 6;
const URGENCY: readonly ChildRow["state"][] = ["needs input", "unknown", "running", "queued", "idle", "closed"];

function widgetRows(children: readonly ChildRow[], theme: Theme, width: number): string[] {
  const sorted = children.toSorted((one, other) => URGENCY.indexOf(one.state) - URGENCY.indexOf(other.state));
  const shown = sorted.length > MAX_ROWS ? sorted.slice(0, MAX_ROWS - 1) : sorted;
  // Names may repeat between calls, and then only the handle says which child is meant.
  const isAmbiguous = (child: ChildRow): boolean => children.some((other) => other !== child && other.id === child.id);
  const table = shown.map((child) => [
    `${statusGlyph(theme, child.state)} ${theme.bold(oneLine(child.id, 40))}`,
    theme.fg(statusColor(child.state), child.state),
    theme.fg("dim", formatDuration(child.durationMs).padStart(5)),
    theme.fg("dim", formatCost(child.cost)),
    width >= 100 ? theme.fg("dim", child.runtime) : "",
    width >= 100 || isAmbiguous(child) ? theme.fg("dim", oneLine(child.handle, 40)) : "",
    theme.fg("muted", inline(child.doing ?? "")),
  ]);
  const columnWidth = (column: number): number => widest(table.map((cells) => cells[column] ?? ""));
  const rows = table.map((cells) =>
    cells
      .map((cell, column) => padded(cell, columnWidth(column)))
      .filter(Boolean)
      .join("  ")
      .trimEnd(),
  );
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
