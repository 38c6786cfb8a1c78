import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { extraProviders, providers } from "../scripts/harness/catalogue.ts";
import { type Script, type ScriptedModel, startModel } from "../scripts/harness/model.ts";
import { type Pi, type PiEvent, runPi, startPi } from "../scripts/harness/pi.ts";
import { createSandbox, type SandboxOptions } from "../scripts/harness/sandbox.ts";

const never = new Promise<never>(() => {});

function setVariable(name: string, value: string) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

async function setUp(script: Script, options: Partial<SandboxOptions> = {}) {
  const model = await startModel(script);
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
