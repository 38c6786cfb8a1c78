import type { ExtensionCommandContext, Theme } from "@earendil-works/pi-coding-agent";
import type { Component, KeybindingsManager } from "@earendil-works/pi-tui";
import { isLive, type LaneResult } from "../contract/result.ts";
import { messageOf } from "../text/plain.ts";
import { indented, inline, markdown } from "./blocks.ts";
import { assignmentOf, headings, latest, progress } from "./lane.ts";
import { laneDetail } from "./lane-detail.ts";
import { type Page, pager, type Screen, showFullScreen } from "./pager.ts";

const REFRESH_MS = 250;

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

  function pageAt(width: number): Page {
    const inner = width - 2;
    const [name = "", ...goal] = headings([assignmentOf(lane)], theme, width, true).flat();
    if (body?.width !== width)
      body = { width, rows: [...goal, ...indented(laneDetail(lane, theme, inner, answer(lane.finalText, inner)))] };
    return {
      head: [name, ...indented([trouble || latest(lane, theme), progress(lane, theme, width)])],
      body: body.rows,
    };
  }
  return {
    ...pager(pageAt, isLive(lane), { tui, theme, keys, close }),
    invalidate() {
      answer = markdown(theme);
      body = undefined;
    },
    dispose: () => clearInterval(timer),
  };
}

export const showLane = (ctx: ExtensionCommandContext, read: () => LaneResult): Promise<void> =>
  showFullScreen(ctx, (tui, theme, keys, close) => laneView(read, tui, theme, keys, close));
