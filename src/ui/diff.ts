import type { ExtensionCommandContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { plainText } from "../text/plain.ts";
import { type Page, pager, showFullScreen } from "./pager.ts";

const FILE_HEADER = /^(\+\+\+ "?(b\/|\/dev)|--- "?(a\/|\/dev)|index )/;
const COLORS: Record<string, ThemeColor> = { "@": "accent", "+": "toolDiffAdded", "-": "toolDiffRemoved" };

/** A change may be at the end of a long line, so that goes on in further rows, clear of the column of signs. */
function rowsOf(line: string, width: number, theme: Theme): string[] {
  const sign = line.slice(0, 1);
  const color = FILE_HEADER.test(line) ? "dim" : (COLORS[sign] ?? "toolDiffContext");
  const style = (row: string): string => (line.startsWith("diff --git ") ? theme.bold(row) : theme.fg(color, row));
  const rows = wrapTextWithAnsi(line.slice(1), Math.max(1, width - 1));
  return rows.map((row, index) => style((index === 0 ? sign : " ") + row));
}

export function showDiff(ctx: ExtensionCommandContext, id: string, diff: string): Promise<void> {
  const lines = plainText(diff).replaceAll("\t", "   ").trimEnd().split("\n");
  return showFullScreen(ctx, (tui, theme, keys, close) => {
    const head = [`  ${theme.bold(`What ${id} changed`)}`];
    let wrapped: { width: number; body: string[] } | undefined;
    const pageAt = (width: number): Page => {
      if (wrapped?.width !== width) wrapped = { width, body: lines.flatMap((line) => rowsOf(line, width, theme)) };
      return { head, body: wrapped.body };
    };
    return pager(pageAt, false, { tui, theme, keys, close });
  });
}
