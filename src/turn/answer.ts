/** How each kind of reasoning opens and closes. A closing tag in a code span closes nothing. */
const REASONING: [open: RegExp, close: RegExp][] = [
  ...["think(?:ing)?", "reasoning", "thoughts?"].map((name): [RegExp, RegExp] => [
    new RegExp(`^<(?:\\w+:)?${name}(?: \\w+="[^<>]*)?>`, "i"),
    new RegExp(`</(?:\\w+:)?${name}>(?!(?<=\`</[\\w:]+>)\`)`, "i"),
  ]),
  [/^\[THINK\]/, /\[\/THINK\]/],
  [/^◁think▷/, /◁\/think▷/],
  [/^<\|channel>thought/, /<channel\|>/],
  [/^(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>/, /<\|end\|>|(?=<\|(?:start|channel)\|>)/],
];
const HARMONY_FINAL = /^(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>/;
const FENCE_OR_TAG = /^[ \t]*(`{3,}|~{3,})|[<[◁](\/?)(?:\w+:)?(?:think(?:ing)?|reasoning|thoughts?)[>\]▷]/gim;
/** What follows a tag that is a word in a sentence: "<think> tags are dropped". */
const RUNS_ON = /^(?:[,:;)/'’]|-\w|\.(?!\.)| +(?!(?:ok|okay|hmm+|so|let|wait|first|i|we|the user)\b)[\p{Ll}(/&=→–—])/u;

const STRAY_TAG =
  /<\/[\w:-]+>|<[|｜][^<>]*>|<(?:s|eos|end_of_turn|answer|response|(?:\w+:)?(?:tool|function)_\w+)>|\[\/?(?:TOOL_CALLS|INST)\]/g;
const CALL_OPENS =
  /<(?:\w+:)?(?:tool_(?:calls?|use|code)|function_calls?)>|<(?:function=|(?:\w+:)?(?:invoke|tool_call) name=)[^<>]*>|\[TOOL_(?:CALLS|REQUEST)\]|<[|｜](?:tool[_▁]call|DSML|python_tag)[^<>]*>|(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w+ )?to=functions\./;
const PROSE_AFTER_CALL =
  /(?:<\/[\w:|｜]{0,20}(?:tool_|function|invoke)\w{0,20}>|(?:calls?[_▁]end|section_end|\|call)[|｜]>)\s*[^\s<]|[.!?`]$/;
const CALL_KEYS = /^(?:name|arguments|parameters|id|type)$/;
/** A sentence that says what comes next. */
const NARRATION =
  /(?:^|[.!,] )\W{0,4}(?:(?:now|next|first|then) )?(?:let me(?! know| show| quote)|let['’]s|(?:i|we)(?:['’]ll| will| need to| should|(?:['’]m| am) going to)|(?:i['’]m )?(?:call|check|read|runn|search|look)ing(?!.{0,80}\b(?:is|was|gives|gave|shows|showed)\b))\b/i;
const LEAD_CHARS = 200;
const REPORT_CHARS = { prose: 200, laidOut: 60, weighed: 8000 };

/** Some servers' templates swallow the opening tag, which leaves a closing one first, or alone on its line. */
function afterLoneClosingTag(text: string): string {
  let openFence = "";
  for (const { 0: mark, 1: fence, 2: slash, index } of text.matchAll(FENCE_OR_TAG)) {
    if (fence) openFence = openFence ? (fence.startsWith(openFence) ? "" : openFence) : fence;
    if (fence || openFence || text[index - 1] === "`") continue;
    if (!slash) break;
    const rest = text.slice(index + mark.length);
    if (index === 0 ? !RUNS_ON.test(rest) : text[index - 1] === "\n" && /^[ \t\r]*(?:\n|$)/.test(rest)) return rest;
  }
  return text;
}

function afterBlock(text: string): string {
  const [open, close] = REASONING.find(([open]) => open.test(text)) ?? [];
  if (!open || !close) return text;
  const inside = text.replace(open, "");
  const end = close.exec(inside);
  if (!end) return RUNS_ON.test(inside) ? text : "";
  const rest = inside.slice(end.index + end[0].length);
  const isMention = RUNS_ON.test(rest) && (RUNS_ON.test(inside) || /^[ .…]*$/.test(inside.slice(0, end.index)));
  return isMention ? text : rest.trimStart();
}

/** Drops reasoning in tags from the start of a message. Text that only mentions such tags stays as it is. */
export function withoutReasoning(text: string): string {
  const start = text.trimStart();
  let rest = afterLoneClosingTag(start).trimStart();
  for (let next = afterBlock(rest); next.length < rest.length; next = afterBlock(rest)) rest = next;
  if (HARMONY_FINAL.test(rest)) return rest.replace(HARMONY_FINAL, "").replace(/<\|(?:return|end)\|>\s*$/, "");
  return rest.length === start.length ? text : rest;
}

function isJsonCall(text: string): boolean {
  try {
    const values = JSON.parse(`[${text.replace(/\}[\s;]*\{/g, "},{")}]`).flat();
    const calls = values.flatMap((value: { tool_calls?: unknown }) => value.tool_calls ?? value);
    return (
      calls.length > 0 &&
      calls.every((wrapper: { function?: object }) => {
        const call = Object(wrapper.function ?? wrapper);
        const input = call.arguments ?? call.parameters;
        const isInput =
          typeof input === "string" ? input.startsWith("{") : input?.constructor === Object && !input.properties;
        return isInput && /^[\w.-]+$/.test(call.name ?? "") && Object.keys(call).every((key) => CALL_KEYS.test(key));
      })
    );
  } catch {
    return false;
  }
}

function isOnlyToolCall(text: string): boolean {
  const at = text.slice(0, LEAD_CHARS * 2).search(new RegExp(`\`\`\`|\\[?\\s*\\{\\s*"|${CALL_OPENS.source}`));
  const lead = text.slice(0, at).trim();
  if (at < 0 || lead.length > LEAD_CHARS || lead.includes("\n") || text[at - 1] === "`") return false;
  const fenced = /^```\w*\s(.*)```$/s.exec(text.slice(at))?.[1];
  // A sentence that is not narration may be presenting the call as a finding.
  const presents =
    fenced !== undefined || !/[.!…。]$/.test(lead) || /\b(?:here|this|below|example|following)\b/i.test(lead);
  if (lead && presents && !NARRATION.test(lead)) return false;
  const call = (fenced ?? text.slice(at)).trim();
  const opening = CALL_OPENS.exec(call);
  if (opening?.index !== 0) return isJsonCall(call);
  return !RUNS_ON.test(call.slice(opening[0].length)) && !PROSE_AFTER_CALL.test(call);
}

/** Whether the text is one JSON value, bare or in a fence. */
export function isJson(text: string): boolean {
  try {
    JSON.parse(text.replace(/^```\w*\s|```$/g, ""));
    return true;
  } catch {
    return false;
  }
}

/** The answer in a final message that has no tool calls, or why it holds none. */
export function readAnswer(text: string, wantsJson = false): { answer: string } | { fault: string } {
  const isBlank = (rest: string): boolean => !/[^\s\p{Cf}]/u.test(rest);
  if (isBlank(text)) return { fault: "it was empty, or only thinking" };
  const answer = withoutReasoning(text).trim();
  if (isBlank((answer || text).replace(STRAY_TAG, ""))) return { fault: "it was only a stray tag" };
  if (!answer) return { fault: "it held only reasoning" };
  // JSON that was asked for may well have the shape of a call.
  if (wantsJson && (isJson(answer) || !CALL_OPENS.test(answer))) return { answer };
  return isOnlyToolCall(answer) ? { fault: "it was only a tool call written as text" } : { answer };
}

/** Whether text sent beside a tool call says something of its own, and not only what the child will do next. */
export function isReport(text: string): boolean {
  const reading = readAnswer(text);
  if ("fault" in reading) return false;
  const start = reading.answer.slice(0, REPORT_CHARS.weighed);
  const sentences = start.split(/(?<=[.!?]) +|\n+/).filter((sentence) => sentence.search(NARRATION) !== 0);
  const [firstLine = "", ...otherLines] = start.split(/\n+/);
  const isLaidOut = otherLines.length >= 2 && !NARRATION.test(firstLine);
  return sentences.join(" ").length >= (isLaidOut ? REPORT_CHARS.laidOut : REPORT_CHARS.prose);
}
