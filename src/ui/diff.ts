import type { ExtensionCommandContext, Theme } from "@earendil-works/pi-coding-agent";
import { plainText } from "../text/plain.ts";
import { pager, showFullScreen } from "./pager.ts";

function coloured(row: string, theme: Theme): string {
  if (row.startsWith("diff --git ")) return theme.bold(row);
  if (/^(\+\+\+ (b\/|"b\/|\/dev)|--- (a\/|"a\/|\/dev)|index )/.test(row)) return theme.fg("dim", row);
  if (row.startsWith("@@")) return theme.fg("accent", row);
  return theme.fg(
    row.startsWith("+") ? "toolDiffAdded" : row.startsWith("-") ? "toolDiffRemoved" : "toolDiffContext",
    row,
  );
}

export function showDiff(ctx: ExtensionCommandContext, id: string, diff: string): Promise<void> {
  const body = plainText(diff).replaceAll("\t", "   ").trimEnd().split("\n");
  return showFullScreen(ctx, (tui, theme, keys, close) => {
    const page = {
      head: [`  ${theme.bold(`What ${id} changed`)}`],
      body,
      style: (row: string) => coloured(row, theme),
    };
    return pager(() => page, false, { tui, theme, keys, close });
  });
}
