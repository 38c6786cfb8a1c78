import {
  getMarkdownTheme,
  type MessageRenderOptions,
  type Theme,
  type ThemeColor,
} from "@earendil-works/pi-coding-agent";
import { type Component, Markdown, sliceByColumn, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { messageOf, oneLine, plainText } from "../text/plain.ts";

export const DOT = " · ";

export interface View {
  theme: Theme;
  expanded: boolean;
  isPartial?: boolean;
  keys: Pick<MessageRenderOptions, "keyHint">;
}

/** Each state has its own glyph, so that it can be told without colour. */
const LOOKS = {
  queued: { glyph: "○", color: "muted" },
  running: { glyph: "●", color: "accent" },
  succeeded: { glyph: "✓", color: "success" },
  doubtful: { glyph: "▲", color: "warning" },
  failed: { glyph: "✗", color: "error" },
  timed_out: { glyph: "◷", color: "warning" },
  cancelled: { glyph: "⊘", color: "muted" },
  sent: { glyph: "→", color: "accent" },
  "needs input": { glyph: "!", color: "warning" },
  idle: { glyph: "◇", color: "success" },
  unknown: { glyph: "?", color: "warning" },
  closed: { glyph: "–", color: "dim" },
} as const satisfies Record<string, { glyph: string; color: ThemeColor }>;
export type State = keyof typeof LOOKS;

export const statusColor = (state: State): ThemeColor => LOOKS[state].color;
export const statusGlyph = (theme: Theme, state: State): string => theme.fg(statusColor(state), LOOKS[state].glyph);
export const statusWord = (state: State): string => (state === "doubtful" ? "to check" : state.replace("_", " "));

/** Someone else's text for one row, with enough of it to fill a wide terminal. */
export const inline = (text: string): string => oneLine(text, 600);

/** Cuts a styled line. Pi's truncateToWidth ends in a full reset, which would leave a hole in the box's background. */
export function clipped(line: string, width: number): string {
  if (visibleWidth(line) <= width) return line;
  return width < 1 ? "" : `${sliceByColumn(line, 0, width - 1, true)}…\x1b[22;23;24;29;39m`;
}

export const padded = (text: string, width: number): string =>
  text + " ".repeat(Math.max(0, width - visibleWidth(text)));
export const widest = (texts: readonly string[]): number => Math.max(0, ...texts.map(visibleWidth));
export const indented = (rows: readonly string[]): string[] => rows.map((row) => `  ${row}`);

/** All of someone else's text, on as many rows as it needs. */
export function wrapped(theme: Theme, color: ThemeColor, text: string, width: number): string[] {
  const rows = wrapTextWithAnsi(plainText(text).replaceAll("\t", "   "), Math.max(2, width));
  return rows.map((row) => theme.fg(color, row));
}

/** The first rows, with a mark if there were more. */
export const firstRows = (rows: readonly string[], count: number): string[] =>
  rows.slice(0, count).map((row, index) => (index === count - 1 && rows.length > count ? `${row} …` : row));

export const joined = (theme: Theme, parts: string[]): string => parts.filter(Boolean).join(theme.fg("dim", DOT));

/** Joins short facts, and starts a new row where one would otherwise be split. */
export function flowed(facts: readonly string[], width: number): string[] {
  const rows: string[] = [];
  for (const fact of facts.filter(Boolean)) {
    const fits = rows.length > 0 && visibleWidth(rows.at(-1) + DOT + fact) <= width;
    rows.push(fits ? rows.pop() + DOT + fact : fact);
  }
  return rows;
}

/** Renders someone else's Markdown, and parses it again only when it changes. */
export function markdown(theme: Theme): (text: string, width: number) => readonly string[] {
  const component = new Markdown("", 0, 0, getMarkdownTheme());
  let shown = "";
  return (text, width) => {
    if (text !== shown) component.setText(plainText(text));
    shown = text;
    try {
      return component.render(Math.max(2, width));
    } catch {
      // Thousands of nested quotes or lists overflow the parser's stack.
      return wrapped(theme, "toolOutput", text, width);
    }
  };
}

/** Rows that are built once for each width. Pi exits on a row that is too wide, and on a render that throws. */
export function lines(build: (width: number) => readonly string[]): Component {
  let cache: { width: number; rows: string[] } | undefined;
  const attempt = (width: number): readonly string[] => {
    try {
      return build(width);
    } catch (error) {
      return [`This cannot be shown: ${oneLine(messageOf(error))}`];
    }
  };
  return {
    render(width) {
      if (cache?.width !== width) cache = { width, rows: attempt(width).map((row) => clipped(row, width)) };
      return cache.rows;
    },
    invalidate() {
      cache = undefined;
    },
  };
}
