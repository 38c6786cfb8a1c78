import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { extraProviders, providers } from "../scripts/harness/catalogue.ts";
import { createMeter } from "../scripts/harness/meter.ts";
import { type ModelOptions, type Script, type ScriptedModel, startModel } from "../scripts/harness/model.ts";
import { type Pi, type PiEvent, runPi, startPi } from "../scripts/harness/pi.ts";
import { createSandbox, type SandboxOptions } from "../scripts/harness/sandbox.ts";

const never = new Promise<never>(() => {});

function setVariable(name: string, value: string) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

async function setUp(script: Script, options: Partial<SandboxOptions> & ModelOptions = {}) {
  const model = await startModel(script, options);
  onTestFinished(() => model.close());
  const files = { "a.txt": "alpha", "b.txt": "beta" };
  // Otherwise Pi answers a length stop by compacting and asking again.
  const settings = { compaction: { enabled: false } };
  const sandbox = await createSandbox({ model, files, git: true, settings, ...options });
  onTestFinished(() => sandbox.remove());
  return { model, sandbox };
}

function lastAnswer(events: PiEvent[]) {
  const messages = events.flatMap((event) => (event.type === "message_end" ? [event.message] : []));
  return messages.findLast((message) => message.role === "assistant");
}

async function expectSameTotals(model: ScriptedModel, pi: Pi) {
  const { tokens, cost } = await pi.stats();
  expect(cost).toBeGreaterThan(0);
  expect(model.billed).toEqual({ ...tokens, cost: expect.closeTo(cost, 10) });
}

describe.each(Object.entries({ ...providers, ...extraProviders }))("the scripted model as %s", (provider, api) => {
  async function start(script: Script) {
    const { model, sandbox } = await setUp(script, { extraProviders: provider in extraProviders });
    return { model, pi: await startPi(sandbox, { extensions: [], args: ["--model", `${provider}/main`] }) };
  }

  test("carries text, signed thinking and parallel calls, on every model", async () => {
    const calls = [
      { id: "one", name: "read", args: { path: "a.txt" } },
      { id: "two", name: "read", args: { path: "b.txt" } },
    ];
    const { model, pi } = await start(({ toolResults }) =>
      toolResults.length === 0
        ? { thinking: "hmm", text: "Reading.", calls, streamMs: 20, usage: { cacheRead: 70, cacheWrite: 11 } }
        : toolResults.map(({ text }) => text).join("\u2028"),
    );

    const events = await pi.prompt("Read both");

    expect(lastAnswer(events)).toMatchObject({ stopReason: "stop", content: [{ text: "alpha\u2028beta" }] });
    const second = await model.waitFor(({ toolResults }) => toolResults.length > 0);
    expect(second).toMatchObject({
      api,
      model: "main",
      lastUser: "Read both",
      tools: expect.arrayContaining(["read"]),
    });
    expect(second.system).toContain("coding");
    expect(second.messages).toMatchObject([
      { role: "user", text: "Read both" },
      { role: "assistant", text: "Reading.", toolCalls: calls },
      { role: "tool", text: "alpha", toolCallId: "one" },
      { role: "tool", text: "beta", toolCallId: "two" },
    ]);
    // Pi replays signatures on Bedrock only to Claude.
    if (provider !== "bedr") expect(JSON.stringify(second.body)).toContain(`signed-${btoa("hmm")}`);

    model.script = (request) => `${request.model}: ${request.lastUser}`;
    const { models } = await pi.send({ type: "get_available_models" });
    const offered = Object.keys({ ...providers, ...(provider in extraProviders && extraProviders) });
    expect(new Set(models.map((candidate) => candidate.provider))).toEqual(new Set(offered));
    for (const { id } of models.filter((candidate) => candidate.provider === provider)) {
      await pi.send({ type: "set_model", provider, modelId: id });
      expect(lastAnswer(await pi.prompt("Hello"))).toMatchObject({ content: [{ text: `${id}: Hello` }] });
    }
    await expectSameTotals(model, pi);
  });

  test("cuts, ends beside a call, fails, pauses and stalls, and bills only what Pi saw", async () => {
    const { model, pi } = await start(() => ({ text: "Cut", stop: "length" }));
    expect(lastAnswer(await pi.prompt("Long"))).toMatchObject({ stopReason: "length" });

    model.script = () => {
      model.script = () => "Read";
      return { calls: [{ name: "read", args: { path: "a.txt" } }], stop: "end" };
    };
    const ended = (await pi.prompt("End")).find(({ type }) => type === "turn_end");
    expect(ended).toMatchObject({
      message: { rawStopReason: expect.stringMatching(/^(stop|end_turn|completed)$/i), content: [{ name: "read" }] },
    });

    model.script = () => ({ error: { status: 400, message: "No such thing" } });
    expect(lastAnswer(await pi.prompt("Bad"))?.errorMessage).toContain("No such thing");

    model.script = () => {
      model.script = () => "Recovered";
      // On Codex, Pi sees only the words.
      return { error: { status: 500, message: "Internal server error" } };
    };
    expect(lastAnswer(await pi.prompt("Flaky"))).toMatchObject({ content: [{ text: "Recovered" }] });

    model.script = () => ({ text: "Half and the rest", pause: { after: "Half", until: never } });
    const paused = pi.prompt("Pause");
    await pi.waitFor((event) => event.type === "message_update" && event.assistantMessageEvent.type === "text_delta");
    await pi.abort();
    expect(lastAnswer(await paused)).toMatchObject({ stopReason: "aborted", content: [{ text: "Half" }] });

    model.script = () => never;
    const stalled = pi.prompt("Stall");
    const request = await model.waitFor(({ lastUser }) => lastUser === "Stall");
    await pi.abort();
    await Promise.all([stalled, request.closed]);

    await expectSameTotals(model, pi);
    expect(await pi.stop()).toEqual({ exitCode: 0, signal: null });
  });
});

describe("the meter", () => {
  const mark = { cache_control: { type: "ephemeral" } };
  /** A block that counts as exactly this many tokens. */
  const text = (tokens: number, fill = "x") => ({
    type: "text",
    text: fill.repeat(tokens * 4 - JSON.stringify({ type: "text", text: "" }).length),
  });
  const marked = (tokens: number, fill = "x") => ({ ...text(tokens, fill), ...mark });
  const user = (...content: object[]) => ({ role: "user", content });
  const asking = (...content: object[]) => ({ model: "main", messages: [user(...content)] });
  const usage = (input: number, cacheWrite: number, cacheRead: number) => ({ input, cacheWrite, cacheRead });

  /** The usage of the last request, after the others have been answered. */
  function usageAfter(...bodies: object[]) {
    const meter = createMeter("cache");
    for (const body of bodies.slice(0, -1)) meter(body).publish();
    return meter(bodies.at(-1)).usage;
  }

  test("writes up to the last mark, from 1,024 tokens on", () => {
    expect(usageAfter(asking(text(2000)))).toEqual(usage(2000, 0, 0));
    expect(usageAfter(asking(marked(1023)), asking(marked(1023)))).toEqual(usage(1023, 0, 0));
    expect(usageAfter(asking(text(1000), marked(24), text(10)))).toEqual(usage(10, 1024, 0));
    expect(usageAfter(asking(marked(1023)), asking(text(1023), marked(10)))).toEqual(usage(0, 1033, 0));
  });

  test("reads the longest entry, and there is one only where a mark was", () => {
    const first = asking(marked(2000), text(100), marked(100));
    expect(usageAfter(first, first)).toEqual(usage(0, 0, 2200));
    expect(usageAfter(first, asking(marked(2000), text(100), text(100), marked(50)))).toEqual(usage(0, 50, 2200));
    expect(usageAfter(first, asking(text(2000), text(100), marked(100, "y")))).toEqual(usage(0, 200, 2000));
    expect(usageAfter(first, asking(text(2000), text(100), text(100)))).toEqual(usage(2200, 0, 0));
  });

  test("looks 20 blocks back from each mark", () => {
    const gap = (blocks: number) => [...Array(blocks - 1).fill(text(10)), marked(10)];
    const first = asking(marked(2000));
    expect(usageAfter(first, asking(text(2000), ...gap(20)))).toEqual(usage(0, 200, 2000));
    expect(usageAfter(first, asking(text(2000), ...gap(21)))).toEqual(usage(0, 2210, 0));
    expect(usageAfter(first, asking(text(2000), ...gap(20), ...gap(30)))).toEqual(usage(0, 500, 2000));
  });

  test("a prefix is tools, system and messages, for one model and thinking setting", () => {
    const first = { ...asking(marked(100)), tools: [marked(2000)], system: [marked(500)] };
    const readWith = (change: object) => usageAfter(first, { ...first, ...change }).cacheRead;
    expect(readWith({ max_tokens: 5 })).toBe(2600);
    expect(readWith(asking(marked(100, "y")))).toBe(2500);
    expect(readWith({ messages: [{ role: "assistant", content: [marked(100)] }] })).toBe(2500);
    const effort = { role: "system", content: [], output_config: { effort: "high" } };
    expect(readWith({ messages: [effort, ...first.messages] })).toBe(2500);
    expect(readWith({ system: [marked(500, "y")] })).toBe(2000);
    expect(readWith({ tools: [marked(2000, "y")] })).toBe(0);
    expect(readWith({ model: "cheap" })).toBe(0);
    expect(readWith({ thinking: { type: "enabled", budget_tokens: 1024 } })).toBe(0);
    expect(readWith({ output_config: { effort: "high" } })).toBe(0);
  });

  test("marks and spelling do not change a prefix, but a call's arguments do", () => {
    const { text: long } = text(2000);
    const result = (content: unknown) => ({ type: "tool_result", tool_use_id: "one", content });
    const inBlocks = { system: [marked(2000)], messages: [user(marked(2000)), user(result([marked(2000)]))] };
    const inStrings = { system: long, messages: [{ role: "user", content: long }, user({ ...mark, ...result(long) })] };
    expect(usageAfter(inBlocks, inStrings)).toEqual(usage(0, 0, usageAfter(inBlocks).cacheWrite));

    const calling = (input: object) => asking({ type: "tool_use", input }, marked(2000));
    expect(usageAfter(calling({}), calling(mark)).cacheRead).toBe(0);
  });

  test("without a cache, everything is plain input", () => {
    const meter = createMeter("no-cache");
    meter(asking(marked(2000))).publish();
    expect(meter(asking(marked(2000))).usage).toEqual(usage(2000, 0, 0));
  });

  test("an entry can be read once the reply that wrote it has begun", async () => {
    const { model } = await setUp(() => ({ error: { status: 500, message: "Failed" } }), { meter: "cache" });
    const body = JSON.stringify(asking(marked(2000)));
    const send = () => fetch(`${model.url}/v1/messages`, { method: "POST", body });
    await send();

    const held = Promise.withResolvers<void>();
    model.script = () => held.promise.then(() => ({ text: "Begun", pause: { after: "Begun", until: never } }));
    const together = [send(), send()];
    await model.waitFor(() => model.requests.length === 3);
    held.resolve();
    await Promise.all(together);
    expect(model.billed).toMatchObject(usage(0, 4000, 0));

    await send();
    expect(model.billed).toMatchObject(usage(0, 4000, 2000));
  });

  test.each(["main", "effort"])("Pi on %s reads what it wrote, and is told what is billed", async (id) => {
    const { model, sandbox } = await setUp(() => "Noted", { meter: "cache" });
    const pi = await startPi(sandbox, { extensions: [], args: ["--model", `anth/${id}`] });
    const first = lastAnswer(await pi.prompt("word ".repeat(4000)))?.usage;
    expect(first?.cacheWrite).toBeGreaterThan(5000);
    expect(lastAnswer(await pi.prompt("More"))?.usage.cacheRead).toBe(first?.cacheWrite);
    await expectSameTotals(model, pi);
  });
});

describe.each(["0", "1"])("a sandbox with DEDE_TEST_NO_PROC=%s", (noProc) => {
  beforeEach(() => setVariable("DEDE_TEST_NO_PROC", noProc));

  async function leaveRunning(pi: Pi, command: string) {
    return Number((await pi.send({ type: "bash", command: `${command} >/dev/null 2>&1 & echo $!` })).output);
  }

  test("finds Pi and its orphans, and ends them and no others", async () => {
    const [{ sandbox }, other] = await Promise.all([setUp(() => "Unused"), setUp(() => "Unused")]);
    const [pi, stranger] = await Promise.all([sandbox, other.sandbox].map((own) => startPi(own, { extensions: [] })));
    const { output } = await pi.send({ type: "bash", command: "echo $PI_DEDE_NO_PROC" });
    expect(output.trim()).toBe(noProc === "1" ? "1" : "");
    const orphan = await leaveRunning(pi, "sleep 600");
    expect(new Set(sandbox.processes().map(({ pid }) => pid))).toEqual(new Set([pi.pid, orphan]));

    pi.kill("SIGKILL");
    await expect(pi.waitFor(() => false)).rejects.toThrow("Pi exited (SIGKILL)");
    expect(sandbox.processes()).toEqual([{ pid: orphan, command: "sleep 600" }]);

    await sandbox.remove();
    expect(sandbox.processes()).toEqual([]);
    await stranger.state();
  });

  test("keeps track of a Pi and its descendants whose environments tell nothing", async () => {
    const { sandbox } = await setUp(() => "Unused");
    // The same folders, in a spelling that is not the sandbox's mark.
    const env = { HOME: `${sandbox.home}/`, TMPDIR: `${sandbox.tmp}/` };
    const pi = await startPi(sandbox, { extensions: [], env });
    expect(sandbox.processes().map(({ pid }) => pid)).toEqual([pi.pid]);

    void pi.send({ type: "bash", command: "echo started; exec sleep 600" }).catch(() => {});
    await pi.waitFor(({ type }) => type === "bash_execution_update");
    pi.kill("SIGKILL");
    await pi.exited;
    await expect.poll(() => sandbox.processes()).toMatchObject([{ command: "sleep 600" }]);
  });
});

test("a sandbox has room for a socket's path although TMPDIR is long", async () => {
  const longFolder = join((await setUp(() => "Unused")).sandbox.root, "long".repeat(25));
  mkdirSync(longFolder);
  setVariable("TMPDIR", longFolder);
  const { sandbox } = await setUp(() => "Unused");
  expect(join(sandbox.tmp, "zellij-501/contract_version_1/dede-0123456789").length).toBeLessThan(104);
});

test("a one-shot Pi prints the answer and leaves no temporary file", async () => {
  const { sandbox } = await setUp(({ lastUser }) => `You said ${lastUser}`);
  expect(await runPi(sandbox, ["-p", "hello"])).toEqual({ stdout: "You said hello\n", stderr: "", exitCode: 0 });
  expect(sandbox.tempFiles()).toEqual([]);
});

test("a Pi that cannot start says why", async () => {
  const { sandbox } = await setUp(() => "Unused");
  const broken = sandbox.write("broken.js", 'throw new Error("Broken on purpose");');
  await expect(startPi(sandbox, { extensions: [broken] })).rejects.toThrow("Broken on purpose");
});
