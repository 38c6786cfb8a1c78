import { LANE_SUMMARY, STRUCTURED_TEXT_BYTES, WHOLE_SUMMARY } from "../contract/limits.ts";
import type { LaneResult } from "../contract/result.ts";
import { headBytes, messageOf, oneLine } from "../text/plain.ts";
import { quoteWithin, sizeOf } from "../text/quote.ts";
import { laneFacts } from "./lane-facts.ts";

interface Section {
  lane: LaneResult;
  facts: string;
  /** The room for facts and answer together. Lines need no sharing, since three lanes' worth fit in the whole. */
  bytes: number;
}

/** A blank line goes before each section. */
const GAP = 2;

/** Gives each lane what it needs, or an equal part of what the shorter ones have left. */
function share(sections: Section[], total: number): void {
  let left = total;
  for (const [at, section] of sections.toSorted((a, b) => a.bytes - b.bytes).entries()) {
    section.bytes = Math.min(section.bytes, Math.floor(left / (sections.length - at)));
    left -= section.bytes;
  }
}

function pointToWhole(lane: LaneResult, save: (text: string) => string): { line: string; artifactPath?: string } {
  try {
    const artifactPath = lane.artifactPath ?? save(lane.finalText);
    return { line: `cut; the whole answer: ${artifactPath}`, artifactPath };
  } catch (error) {
    return { line: `cut; the whole answer is in its session, as saving it failed: ${oneLine(messageOf(error))}` };
  }
}

function write({ lane, facts, bytes }: Section, save: (text: string) => string): { text: string; result: LaneResult } {
  if (lane.finalText === "") return { text: facts, result: lane };
  const factsSize = sizeOf(`${facts}\n`);
  const forAnswer = { bytes: bytes - factsSize.bytes, lines: LANE_SUMMARY.lines - GAP - factsSize.lines };
  const whole = quoteWithin(lane.finalText, forAnswer);
  const finalText = headBytes(lane.finalText, STRUCTURED_TEXT_BYTES);
  if (!whole.cut) return { text: `${facts}\n${whole.quoted}`, result: { ...lane, finalText } };
  const { line, artifactPath } = pointToWhole(lane, save);
  const { quoted } = quoteWithin(lane.finalText, {
    bytes: forAnswer.bytes - sizeOf(line).bytes - 1,
    lines: forAnswer.lines - 1,
  });
  return {
    text: [facts, quoted, line].filter(Boolean).join("\n"),
    result: { ...lane, finalText, ...(artifactPath && { artifactPath }) },
  };
}

/** What the master reads, and the results as they are stored. A cut answer is saved whole through `save`. */
export function summarise(
  title: string,
  lanes: readonly LaneResult[],
  save: (text: string) => string,
): { text: string; results: LaneResult[] } {
  const sections = lanes.map((lane): Section => {
    const facts = [
      ...laneFacts(lane),
      ...(lane.finalText && lane.status !== "succeeded" ? ["partial text:"] : []),
    ].join("\n");
    const { quoted, cut } = quoteWithin(lane.finalText, LANE_SUMMARY);
    const needed = cut ? LANE_SUMMARY.bytes : sizeOf(`${facts}\n${quoted}`).bytes;
    return { lane, facts, bytes: Math.min(needed, LANE_SUMMARY.bytes - GAP) };
  });
  share(sections, WHOLE_SUMMARY.bytes - sizeOf(title).bytes - GAP * lanes.length);
  const written = sections.map((section) => write(section, save));
  return {
    text: [title, ...written.map(({ text }) => text)].join("\n\n"),
    results: written.map(({ result }) => result),
  };
}
