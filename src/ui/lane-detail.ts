import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import { isLive, type LaneResult } from "../contract/result.ts";
import { promptTokens } from "../contract/usage.ts";
import { formatTokens } from "../text/figures.ts";
import { counted, shellWord } from "../text/plain.ts";
import { flowed, padded, statusColor, wrapped } from "./blocks.ts";
import { figures, stateOf, verdict } from "./lane.ts";

const LABEL_WIDTH = 9;

function changedFiles({ changes, filesTouched }: LaneResult): string[] {
  const { files = [], count = 0 } = changes ?? {};
  const measured = files.map(({ path, from, kind, binary, added, removed }) => {
    const size = binary ? "binary" : `+${added} -${removed}`;
    return `${from ? `${from} → ` : ""}${path}  ${size}${kind === "added" || kind === "deleted" ? `, ${kind}` : ""}`;
  });
  const more = count > files.length ? [`… and ${counted(count - files.length, "more file")}`] : [];
  return [...measured, ...more, ...filesTouched.slice(files.length)];
}

function sessionCommand({ handle, sessionFile, sessionId }: LaneResult): string | undefined {
  // A session in the child's own folder is outside the project's list, so its id would not be found.
  const session = handle && sessionFile?.includes(handle) ? sessionFile : sessionId;
  if (!session) return undefined;
  return `pi --session ${/^[\w./:-]+$/.test(session) ? session : shellWord(session)}`;
}

/** Everything known about a lane, around its rendered answer. */
export function laneDetail(lane: LaneResult, theme: Theme, width: number, answer: readonly string[]): string[] {
  const entry = (label: string, texts: (string | undefined)[], color: ThemeColor = "muted"): string[] => {
    const rows = texts.flatMap((text) => (text ? wrapped(theme, color, text, width - LABEL_WIDTH) : []));
    return rows.map((row, index) => theme.fg("dim", padded(index === 0 ? label : "", LABEL_WIDTH)) + row);
  };
  // A command or path is for copying, so its label moves out of the way before it is split.
  const copyable = (label: string, text = ""): string[] =>
    text && visibleWidth(text) > width - LABEL_WIDTH
      ? [theme.fg("dim", label), ...wrapped(theme, "accent", text, width)]
      : entry(label, [text], "accent");
  const facts = (items: string[]): string[] => flowed(items, width - LABEL_WIDTH);
  const inherited = lane.inheritedTokens ? `${formatTokens(lane.inheritedTokens)} tokens inherited` : "";
  const tokens = `${formatTokens(promptTokens(lane.usage))} in, ${formatTokens(lane.usage.output)} out`;
  const unlisted = lane.toolCalls - lane.activity.length;
  const live = isLive(lane);
  const before = [
    ...entry("model", facts([lane.model, `thinking ${lane.thinking}`])),
    ...entry("mode", [
      ...facts([lane.contextMode, lane.runtime, inherited]),
      lane.fallbackReason && `not forked: ${lane.fallbackReason}`,
    ]),
    ...entry("tools", [lane.tools.join(", ") || "none"]),
    ...entry(
      "notes",
      [...lane.notes, ...lane.declinedDialogs.map((asked) => `Declined a dialog: ${asked}`)],
      "warning",
    ),
    ...entry("activity", [
      unlisted > 0 ? `… ${counted(unlisted, "earlier call")}` : "",
      ...lane.activity.map((call) => `› ${call}`),
    ]),
    ...entry("changed", changedFiles(lane)),
    ...entry("unseen", [lane.unmeasured], "warning"),
    ...entry(
      "commands",
      (lane.commands ?? []).map(({ command, outcome }) => `${command}: ${outcome}`),
    ),
    ...entry("refused", lane.refusals ?? [], "warning"),
  ];
  const after = [
    ...entry("outcome", live ? [] : [verdict(lane)], statusColor(stateOf(lane))),
    ...entry("stopped", [lane.runningCommand], "warning"),
    ...entry("used", live ? [] : facts([...figures(lane), tokens])),
    ...entry("handle", [lane.handle ?? lane.resumeHandle ?? lane.continuationHandle]),
    ...entry("kept", [lane.landing?.why], "warning"),
    ...copyable("copy", lane.landing?.keptIn),
    ...copyable("attach", lane.attachCommand),
    // A second Pi on a session that is still being written would split it.
    ...copyable("session", live ? "" : sessionCommand(lane)),
    ...copyable("saved in", lane.artifactPath),
  ];
  return answer.length > 0 ? [...before, "", ...answer, "", ...after] : [...before, ...after];
}
