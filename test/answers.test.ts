import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isReport, readAnswer, withoutReasoning } from "../src/turn/answer.ts";
import { readStructured } from "../src/workflow/structured.ts";

const holds = (property, numRuns = 250) => fc.assert(property, { seed: 20270104, numRuns });
const fence = (text: string, language = "json") => `\`\`\`${language}\n${text}\n\`\`\``;
const CALL = '{"name":"read","arguments":{"path":"a.ts"}}';
const BLOCKS = [
  "<think>Hmm.</think>",
  "<think> the user wants a number </think>\n",
  '\n<Thinking>\nA `</thinking>` tag, and {"ok":true}\n</Thinking>\n\n',
  "<reasoning>a</reasoning>\n<thought>b</thought>",
  "<think>\n\n</think>\n\n",
  "<seed:think>a</seed:think>",
  "[THINK]a[/THINK]",
  "◁think▷a◁/think▷",
  "<|channel|>analysis<|message|>a<|end|>",
];
const CALLS = [
  `<tool_call>\n${CALL}\n</tool_call>`,
  `<tool_call>${CALL}</tool_call>\n<tool_call>${CALL}</tool_call>`,
  '<tool_call>{"name":"write","arguments":{"content":"a > b and',
  "<tool_call>read\n<arg_key>path</arg_key><arg_value>a.ts</arg_value></tool_call>",
  "<function=bash>\n<parameter=command>\nls .\n</parameter>\n</function>\n</tool_call>",
  '<function_calls>\n<invoke name="read">\n<parameter name="path">a.ts</parameter>\n</invoke>\n</function_calls>',
  '<invoke name="ls"></invoke>',
  `[TOOL_CALLS] [${CALL}]`,
  '[TOOL_CALLS]read[ARGS]{"path":"a.ts"}',
  `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n${fence("{}")}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  "<|tool_calls_section_begin|><|tool_call_begin|>functions.ls:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
  "<|start|>assistant<|channel|>commentary to=functions.ls <|constrain|>json<|message|>{}<|call|>",
  CALL,
  `${CALL}\n${CALL}`,
  `[${CALL}]`,
  fence('{\n  "name": "ls",\n  "parameters": {}\n}'),
  '{"tool_calls":[{"id":"1","type":"function","function":{"name":"ls","arguments":"{}"}}]}',
];
const HONEST = [
  "3",
  "No",
  "[]",
  "{}",
  "null",
  "<br>",
  "<ok/>",
  "<div></div>",
  "<answer>3</answer>",
  "<thinker>Plato</thinker>",
  "<think> tags are dropped by the parser.",
  "<think> and </think> mark reasoning.",
  "<think>...</think> blocks are dropped.",
  "<think>, <thought> and others are handled.",
  "</think> is never matched.",
  "[THINK] is Mistral's tag.",
  "`<think>` opens it and `</think>` closes it.",
  fence("<think>\nhidden\n</think>\nshown", ""),
  `The template ends so:\n${fence("</think>", "jinja")}\nThat is the bug.`,
  "The output was\n<think>\na\n</think>\nand nothing more.",
  "<tool_call> is parsed in parse.ts:40",
  `<tool_call>${CALL}</tool_call> is what the server sent`,
  `[TOOL_CALLS][${CALL}] is Mistral's form.`,
  `The server sent:\n<tool_call>${CALL}</tool_call>`,
  `Here is the payload.\n${CALL}`,
  `The request has this shape:\n${fence(CALL)}`,
  `I'm seeing this in the log:\n${fence(CALL)}`,
  `Running it gives:\n${fence(CALL)}`,
  `\`${CALL}\``,
  `${fence(CALL)}\nThat call lacks an id.`,
  '{"name":"pi-dede","version":"1.0.0"}',
  '{"name":"add","parameters":["a","b"]}',
  '{"name":"ls","description":"Lists","parameters":{}}',
  '{"name":"ls","parameters":{"type":"object","properties":{}}}',
  '<function name="add"><returns>int</returns></function>',
];
const block = fc.constantFrom(...BLOCKS);

describe("an answer", () => {
  test.each(HONEST)("comes through whole: %j", (answer) => {
    expect(withoutReasoning(` ${answer}\n`)).toBe(` ${answer}\n`);
    expect(readAnswer(` ${answer}\n`)).toEqual({ answer });
  });

  test("comes through after any reasoning", async () => {
    const reasoning = fc.array(block, { minLength: 1, maxLength: 3 }).map((blocks) => blocks.join(""));
    await holds(
      fc.property(reasoning, fc.constantFrom(...HONEST, fence("1"), "`a.ts`", "yes"), (before, answer) => {
        expect(readAnswer(before + answer)).toEqual({ answer });
      }),
      2000,
    );
  });

  test.each([
    "The user wants a count.\n</think>\n\n3",
    `Try:\r\n${fence("a")}\r\n</think>\r\n3`,
    "</think>3",
    "<think>a</think> 3",
    "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>3<|return|>",
  ])("is found in %j", (text) => expect(readAnswer(text)).toEqual({ answer: "3" }));

  test("that quotes anything in its prose is not changed", async () => {
    const quoted = fc.constantFrom(...BLOCKS, ...CALLS, "</think>", "<think>");
    const shown = quoted.chain((text) =>
      fc.constantFrom(`\n\`\`\`\`\n${text}\n\`\`\`\`\n`, ` \`${text.replace(/[\n`]/g, " ")}\` `),
    );
    await holds(
      fc.property(fc.constantFrom("", "It failed.", "I will explain."), fc.array(shown), (lead, parts) => {
        const answer = `${lead}${parts.join("and")}is the cause`.trim();
        expect(readAnswer(answer)).toEqual({ answer });
      }),
    );
  });

  test("that is any text or JSON is not changed", async () => {
    const text = fc.oneof(
      fc.json(),
      fc.string({ unit: "binary" }).map((rest) => `A${rest}`),
    );
    await holds(fc.property(text, (answer) => void expect(readAnswer(answer)).toEqual({ answer: answer.trim() })));
  });

  test.each([
    [" \n\u200b", /empty/],
    ...BLOCKS.map((text) => [text, /only reasoning/]),
    ["<think>\nLet me see", /only reasoning/],
    ["<think> okay, so the user", /only reasoning/],
    ["<think>- first point", /only reasoning/],
    ["Let me see.\n</think>", /only reasoning/],
    ...["</think>", "</tool_call>", "<tool_call>", "<|im_end|>", "</s>\n</s>", "<think>a</think></answer>"].map(
      (text) => [text, /stray tag/],
    ),
  ])("is not %j", (text, fault) => expect(readAnswer(text)).toEqual({ fault: expect.stringMatching(fault) }));

  test.each(CALLS)("is not a tool call written as text: %j", (call) => {
    for (const lead of [
      "",
      "<think>a</think>\n",
      "I'll read the file.\n",
      "Now let me check this file: ",
      "OK. Reading a.ts:\n\n",
      ...(call.startsWith("`") ? [] : ["Ich lese die Datei.\n"]),
    ])
      expect([lead, readAnswer(lead + call)]).toEqual([lead, { fault: "it was only a tool call written as text" }]);
  });
});

describe("text beside a tool call", () => {
  const finding = "The loop in retry.ts:40 ends one step early, so the last attempt is never made. ";

  test.each([
    [finding.repeat(3), true],
    [`${finding.repeat(3)}Now I will run the tests.`, true],
    ["## Review\n- a.ts:3 is off by one\n- b.ts:9 drops the error\nVerdict: reject", true],
    ["", false],
    ["Now I will run the tests.", false],
    ["That failed. Let me look at the config.", false],
    ["I'll do this:\n1. read the configuration file\n2. run the tests\n3. fix whatever fails in them", false],
    ["Now I will run the tests to see whether they pass. ".repeat(6), false],
    [`<think>${finding.repeat(9)}</think>Next, the tests.`, false],
  ])("%j is a report: %s", (text, expected) => expect(isReport(text)).toBe(expected));
});

describe("a structured answer", () => {
  const verdict = { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] };
  const numbers = { type: "array", items: { type: "number" } };
  const DRAFT = '{"ok":true}';
  const before = fc.oneof(
    block,
    fc.constantFrom(
      "",
      "I looked at [0, 1) and a[i].\n",
      "A `{` or `[` is missing.\n",
      `Draft: ${DRAFT}\n`,
      `${fence(DRAFT)}\n`,
      `${fence('{"ok":')}\n`,
    ),
  );
  const forms = [
    (json) => json,
    fence,
    (json) => fence(json, ""),
    (json) => `Final answer: ${json}`,
    (json) => `Here it is: \`${json}\``,
  ];
  const after = fc.constantFrom(
    "",
    "\n",
    "\nSee [1], [2].",
    "\nIt returns `{}`.",
    "\nThe default is `{}`",
    "\nSources: [1]",
    "\nConfidence: 0.9",
    '\n[docs](a.md) has x["k"] and `{ retries: 3 }` set',
    "\n- [x] done",
    '\nI read ["a","b"] too.',
  );
  const final = fc
    .tuple(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(0, 2))
    .map(([note, indent]) => JSON.stringify({ ok: false, inner: { ok: true }, note }, null, indent));
  const fault = { fault: expect.any(String) };

  test("is the final value, whatever surrounds it", async () => {
    await holds(
      fc.property(before, fc.constantFrom(...forms), final, after, (lead, form, json, tail) => {
        expect(readStructured(lead + form(json) + tail, verdict)).toEqual({ value: JSON.parse(json) });
      }),
    );
  });

  test("is never a draft or a part of a final value that is wrong", async () => {
    const wrong = fc.oneof(
      fc.constantFrom(
        '{"ok":"no"}',
        '{"verdict":"no"}',
        `[${DRAFT}]`,
        `{"result":${DRAFT}}`,
        "{ok: false}",
        "{'ok': False}",
        '{"ok":false,}',
      ),
      fc.constantFrom(
        `{"a": oops, "b": ${DRAFT}}`,
        `{"a":1}, "b": ${DRAFT}}`,
        `{"a":"5" tall}", "b": [${DRAFT}]}`,
        `[oops, ${DRAFT}]`,
      ),
    );
    await holds(
      fc.property(before, fc.constantFrom(...forms), wrong, after, (lead, form, json, tail) => {
        expect(readStructured(`${DRAFT}\n${lead}${form(json)}${tail}`, verdict)).toEqual(fault);
      }),
    );
  });

  test("is never a draft or a part of a final value that is cut off", async () => {
    await holds(
      fc.property(fc.constantFrom("", "```json\n", "But no, ", "Final: `"), final, fc.nat(), (lead, json, at) => {
        expect(
          readStructured(`${fence(DRAFT)}\n${lead}${json.slice(0, 1 + (at % (json.length - 1)))}`, verdict),
        ).toEqual(fault);
      }),
    );
  });

  test("that is only JSON is read as it is", async () => {
    await holds(
      fc.property(
        fc.json(),
        fc.constantFrom(...forms),
        (json, form) => void expect(readStructured(form(json), {})).toEqual({ value: JSON.parse(json) }),
      ),
    );
  });

  test.each([
    [`I first thought ${DRAFT} but it is {"ok":false} after all.`, verdict, { ok: false }],
    ["The lines are [3, 4] in all.", numbers, [3, 4]],
    ["Draft: [1]\nFinal: []", numbers, []],
    ["Draft: [1]\nResult: [2]", numbers, [2]],
    [fence('["`a`"]'), { type: "array" }, ["`a`"]],
    ["The count is 3.", { type: "integer" }, 3],
    ['"yes"\nOn reflection:\n"no"', { enum: ["yes", "no"] }, "no"],
    ['Draft: "yes"\nVerdict: "no"', { enum: ["yes", "no"] }, "no"],
    ['["a"]\nsee [1]', { type: "array", items: { type: "string" } }, ["a"]],
  ])("is read from %j", (text, schema, value) => expect(readStructured(text, schema)).toEqual({ value }));

  test.each([
    [`<think>${DRAFT}</think>I cannot tell.`, verdict, /not JSON/],
    [`${DRAFT}\nFinal:\n\`\`\`json\n`, verdict, /cut off/],
    [`${DRAFT}\nMy final answer:`, verdict, /cut off/],
    [`${DRAFT}\n${fence("ok = false")}`, verdict, /broken/],
    [`${DRAFT}\nFinal answer: {}`, verdict, /ok/],
    [`${DRAFT}\nBut really \`{"ok":"no"}\` fits better`, verdict, /ok must be boolean/],
    [`${DRAFT}\nnull`, verdict, /must be object/],
    ["[3]\nIt returns `[]` on an error.", numbers, /not clear/],
    ['"yes"\nNow I think it is "maybe".', { enum: ["yes", "no"] }, /allowed/],
    ["I could not read 2", { type: "integer" }, /not JSON/],
    ['"yes"\n"n', { type: "string" }, /cut off/],
  ])("is not read from %j", (text, schema, why) => {
    expect(readStructured(text, schema)).toEqual({ fault: expect.stringMatching(why) });
  });
});

// Work that grew with the square of the size would outlast the test.
test.each([
  "{",
  "[1] ",
  '{"a":',
  "\n",
  " ",
  "`",
  '\\"',
  ': "a',
  "<think>",
  "<think>a</think>",
  "</a>",
  "<|",
  "Let me. ",
])("two megabytes of %j are read to the end", (unit) => {
  const text = `${unit.repeat(2e6 / unit.length)}x`;
  expect(readStructured(text, { type: "object" })).toHaveProperty("fault");
  expect(isReport(text)).toBeTypeOf("boolean");
});
