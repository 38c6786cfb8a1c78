import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { FullReply, Script } from "../scripts/harness/model.ts";
import { byGoal, echoTools, gate, use } from "./support/children.ts";
import { comeBack, dede, sessionFolder } from "./support/deliveries.ts";
import { meter, observe } from "./support/forks.ts";
import { addRole, configure } from "./support/roles.ts";
import { goalOf, shareWorld, startWorld } from "./support/world.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const HIDER = `export default (pi) => {
  pi.on("session_start", () => {});
  pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("hush-hush", "[gone]")) }));
}`;
const inProcess = { runtime: "in-process" };

const world = shareWorld({
  installed: { "hider.ts": HIDER },
  files: { "a.txt": "The port is 8123." },
});
let unmetered: Script;
beforeAll(() => {
  unmetered = world().model.script;
});
beforeEach(async () => {
  world().model.script = unmetered;
  world().child = () => "Fine.";
  configure(world(), {});
  await world().pi.send({ type: "new_session" });
});

const run = (lanes: object | object[], more?: FullReply) => observe(world(), lanes, inProcess, more);
const lane = async (fields: object = {}) => (await run({ goal: "go", ...fields })).results[0];

describe("auto", () => {
  const grow = (tokens: number) => world().pi.prompt(`MASTER ${"word".repeat(tokens)}`);
  const forks = { contextMode: "fork" };
  const tooDear = { contextMode: "isolated", fallbackReason: expect.stringContaining("over the limit of 4000") };

  test("forks up to 40,000 tokens where the cache costs a tenth, or as far as it is configured to", async () => {
    meter(world(), "cache");
    await grow(35_000);
    const first = await lane();
    expect(first).toMatchObject(forks);
    expect(first.cacheReadRatio).toBeGreaterThan(0.98);
    await grow(5000);
    expect(await lane()).toMatchObject(tooDear);
    expect(await lane({ contextMode: "fork" })).toMatchObject(forks);
    configure(world(), { context: { forkMaxBilledTokens: 5000 } });
    expect(await lane()).toMatchObject(forks);
  });

  test("trusts a listed cache price only until the master's own requests have missed", async () => {
    meter(world(), "no-cache");
    await grow(6000);
    expect(await dede(world(), "doctor")).toMatch(/custom: .*would fork now/);
    expect(await lane()).toMatchObject(tooDear);
  });

  test("stops forking when forks miss a cache that the master hits, but not for one that was bound to miss", async () => {
    meter(world(), "cache");
    await grow(10_000);
    expect(await lane({ contextMode: "fork", thinking: "high" })).toMatchObject({ ...forks, cacheReadRatio: 0 });
    world().child = () => ({ text: "Fine.", usage: { input: 12_000, cacheRead: 0 } });
    expect(await lane()).toMatchObject(forks);
    expect(await lane()).toMatchObject(tooDear);
  });

  test("a profile's fork that cannot be made runs isolated", async () => {
    configure(world(), { profiles: { custom: { contextMode: "fork" } } });
    expect(await lane({ contextMode: "auto" })).toMatchObject(forks);
    expect(await lane({ model: "anth/cheap" })).toMatchObject({ status: "succeeded", contextMode: "isolated" });
  });
});

describe("the conversation file", () => {
  const fileIn = (task: string) => /\S+conversation\.md/.exec(task)?.[0];

  test("lets a lane that is not forked find a fact and an image, and holds nothing that the master hides", async () => {
    const { pi, masterReplies } = world();
    masterReplies.push(use("read", { path: "a.txt" }), "Seen.");
    await pi.prompt("MASTER The key is hush-hush.", {
      images: [{ type: "image", data: PIXEL, mimeType: "image/png" }],
    });
    await pi.send({ type: "bash", command: "echo off the record", excludeFromContext: true });
    world().child = byGoal({
      go: [({ lastUser }) => use("grep", { pattern: "port is", path: fileIn(lastUser) }), echoTools],
    });

    const { children, results } = await observe(world(), { model: "anth/cheap", goal: "go" });

    expect(results[0].finalText).toContain("The port is 8123.");
    expect(JSON.stringify(children[0].body)).not.toContain("8123");
    const file = fileIn(children[0].lastUser);
    const text = readFileSync(file, "utf8");
    expect(text).toContain("The key is [gone].");
    expect(text).not.toMatch(/hush-hush|off the record|coding assistant/);
    const [, image] = /!\[image\]\((.+)\)/.exec(text);
    expect(readFileSync(image, "base64")).toBe(PIXEL);
    expect([file, image].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
  });

  test("is not written for an isolated lane, another provider or a lane that cannot read", async () => {
    const { children } = await run([
      { contextMode: "isolated", goal: "one" },
      { model: "resp/main", goal: "two" },
      { toolPreset: "none", goal: "three" },
    ]);
    expect(children.map(({ lastUser }) => fileIn(lastUser))).toEqual([undefined, undefined, undefined]);
    expect(existsSync(join(await sessionFolder(world()), "conversation"))).toBe(false);
  });
});

describe("a named model", () => {
  test("may end in a level in a lane, the configuration, a role and a follow-up", async () => {
    configure(world(), { profiles: { scout: { model: "resp/cheap:high" } } });
    addRole(world(), "levelled", "model: cheap:minimal");
    const { results, children } = await run([
      { model: "comp/cheap:medium", goal: "one" },
      { profile: "scout", goal: "two" },
      { profile: "levelled", goal: "three" },
    ]);
    expect(results.map(({ model, thinking }) => `${model} ${thinking}`)).toEqual([
      "comp/cheap medium",
      "resp/cheap high",
      "anth/cheap minimal",
    ]);
    expect(children.find((child) => goalOf(child) === "two").body.reasoning.effort).toBe("high");
    const { handle } = results[0];
    expect(await lane({ continueFrom: handle, model: "comp/cheap:medium" })).toMatchObject({ status: "succeeded" });
    expect(await lane({ startFrom: handle, model: "anth/main:off" })).toMatchObject({ thinking: "off" });
  });

  test.each([
    ["enabledModels", { settings: { enabledModels: ["anth/main", "*/huge", "comp/cheap"] } }],
    ["--models", { args: ["--models", "anth/main,*/huge,comp/cheap"] }],
  ])("must be among %s or configured", async (_, limit) => {
    const limited = await startWorld({ ...limit, config: { profiles: { scout: { model: "resp/effort" } } } });
    const lanes = (...models: string[]) => models.map((model) => ({ model, goal: "go" }));
    const { results } = await limited.delegate(lanes("cheap", "resp/effort", "resp/huge:low"), inProcess);
    expect(results.map(({ model }) => model)).toEqual(["comp/cheap", "resp/effort", "resp/huge"]);
    const { text } = await limited.delegate(lanes("anth/cheap", "anth/chaep"));
    expect(text).toMatch(/"anth\/cheap" is not among those that the user has enabled.*\n.*"anth\/chaep" is unknown/);
    expect(text).not.toMatch(/Nearest usable:.*anth\/cheap/);
  });
});

describe("maxCost", () => {
  /** On anth/main, 30 cents. */
  const usage = { input: 100_000, output: 0 };
  const step = { ...use("ls", {}), usage };
  const isWarned = ({ lastUser }) => lastUser.includes("spending limit is close");

  test("a lane is told to answer at four fifths, and is stopped at the cap with a way to go on", async () => {
    configure(world(), { maxCost: { lane: 1 } });
    world().child = (request) => (isWarned(request) ? { text: "In haste.", usage } : step);
    const heeded = await run({ goal: "go" });
    expect(heeded.children.map(isWarned)).toEqual([false, false, false, true]);
    expect(heeded.results).toMatchObject([{ status: "succeeded", hurried: true, finalText: "In haste." }]);

    world().child = () => step;
    const { results, text } = await observe(world(), { goal: "go" });
    expect(results).toMatchObject([{ status: "failed", errorMessage: expect.stringContaining("limit of $1.00") }]);
    expect(results[0].usage.cost.total).toBeGreaterThan(1);
    expect(results[0].toolCalls).toBeLessThanOrEqual(4);
    expect(text).toContain(`startFrom: ${results[0].handle}`);
    world().child = () => "Finished.";
    expect(await lane({ startFrom: results[0].handle })).toMatchObject({ finalText: "Finished." });
  });

  test("the session's cap counts lanes at work together, and holds for the queue and after a restart", async () => {
    configure(world(), { maxConcurrent: 2, maxCost: { session: 1 } });
    const held = gate(step);
    const afterHeld = () => held.reached.then(() => step);
    world().child = (request) => {
      if (goalOf(request) === "slow") return request.toolResults.length === 0 ? step : held.step(request);
      return afterHeld();
    };
    const running = run(["slow", "busy", "queued"].map((goal) => ({ goal })));
    await world().pi.waitFor((event) => JSON.stringify(event).includes("lane-2: failed"));
    held.open();
    const { results, children } = await running;
    expect(results.map(({ errorMessage }) => errorMessage)).toEqual(
      Array(3).fill(expect.stringContaining("the session's cost limit of $1.00")),
    );
    expect(results[1].usage.cost.total).toBeCloseTo(0.9);
    expect(children.map(goalOf)).not.toContain("queued");

    await comeBack(world(), "quit");
    expect(await run({ goal: "go" })).toMatchObject({ children: [], text: expect.stringContaining("maxCost.session") });
    expect(await dede(world(), "start scout look")).toContain("maxCost.session");
    configure(world(), { maxCost: { session: 5 } });
    world().child = () => "Fine.";
    expect(await lane()).toMatchObject({ status: "succeeded" });
  });
});

test("/dede setup offers usable models by price, saves the choices among the person's comments, and they apply", async () => {
  const { pi } = world();
  const file = configure(world(), '{\n  // Mine\n  "profiles": { "reviewer": { "model": "anth/huge" } }, // Also\n}\n');
  let from = pi.events.length;
  const said = dede(world(), "setup");
  const offered: string[][] = [];
  for (const wanted of ["resp/cheap", "back to the default", "keep", undefined]) {
    const dialog = await pi.waitFor((event) => event.method === "select", from);
    from = pi.events.indexOf(dialog) + 1;
    offered.push(dialog.options);
    const value = wanted && dialog.options.find((option) => option.startsWith(wanted));
    pi.answer({ type: "extension_ui_response", id: dialog.id, ...(value ? { value } : { cancelled: true }) });
  }
  expect(await said).toContain("scout: resp/cheap\n  reviewer: the default");
  expect(offered[0].slice(0, 2)).toEqual(["keep the master's model", "anth/cheap   $1 in, $5 out"]);
  expect(offered[0]).toHaveLength(12);
  expect(readFileSync(file, "utf8")).toMatch(/\/\/ Mine\n.*\/\/ Also\n/s);
  const { results } = await run(["scout", "reviewer"].map((profile) => ({ profile, goal: "go" })));
  expect(results.map(({ model }) => model)).toEqual(["resp/cheap", "anth/main"]);
});
