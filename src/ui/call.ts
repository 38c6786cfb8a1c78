import { parseStreamingJson } from "@earendil-works/pi-ai";
import type { Theme } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { MAX_LANES } from "../contract/limits.ts";
import { oneLine } from "../text/plain.ts";
import { DOT, indented, inline, lines, wrapped } from "./blocks.ts";
import { type Assignment, headings } from "./lane.ts";

/** Shared by the call and the result of one tool row. */
export interface RowState {
  /** The result lists the lanes, so the call need not. */
  lanesShown?: boolean;
}

function field(from: unknown, key: string): string {
  const value: unknown = Object(from)[key];
  return typeof value === "string" ? value.trim() : "";
}

/** The arguments are as the model has written them so far: of any shape, with lists perhaps as JSON text. */
function assignments(args: unknown): Assignment[] {
  const { agents } = Object(args);
  const lanes: unknown[] = [typeof agents === "string" ? parseStreamingJson(agents) : agents].flat();
  return lanes.slice(0, MAX_LANES).flatMap((lane) => {
    const [id, goal, profile] = [field(lane, "id"), field(lane, "goal"), field(lane, "profile")];
    if (!id && !goal && !profile) return [];
    const follows = (key: string): boolean => field(lane, key).startsWith("dede_");
    const earlier = follows("resume") ? "resume" : (follows("continueFrom") || follows("startFrom")) && "continue";
    const setup = earlier ? [earlier] : [profile || "custom", field(lane, "contextMode") || "auto"];
    return [{ id, goal, setup: setup.join(DOT), status: "queued" as const }];
  });
}

export function renderCall(args: unknown, theme: Theme, context: { expanded: boolean; state: RowState }): Component {
  const { expanded, state } = context;
  return lines((width) => {
    const runtime = oneLine(field(args, "runtime"), 16);
    const manner = [runtime === "process" ? "" : runtime, Object(args).background === true ? "background" : ""];
    const tags = manner.filter(Boolean).map((tag) => theme.fg("muted", `[${tag}]`));
    const title = [theme.fg("toolTitle", theme.bold("delegate")), ...tags].join(" ");
    const objective = field(args, "objective");
    const top = expanded
      ? [title, ...indented(wrapped(theme, "accent", objective, width - 2))]
      : [`${title} ${theme.fg("accent", inline(objective))}`];
    // Read when drawing, because Pi builds the call before the result.
    return state.lanesShown ? top : [...top, ...headings(assignments(args), theme, width, expanded).flat()];
  });
}

/** The first line of a call to one of the simpler tools. Its arguments may still be streaming. */
export function renderTitle(title: string, words: unknown[], theme: Theme): Component {
  const said = words.filter((word) => typeof word === "string").join(" ");
  return lines(() => [`${theme.fg("toolTitle", theme.bold(title))} ${theme.fg("accent", inline(said))}`]);
}
