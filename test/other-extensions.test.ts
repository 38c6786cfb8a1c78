import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { extensionEntry, piCommand } from "../scripts/harness/pi.ts";
import { byGoal, echoTools, use } from "./support/children.ts";
import { expectRepeated } from "./support/forks.ts";
import { goalOf, shareWorld, startWorld, type World } from "./support/world.ts";

const RUNTIMES = ["process", "in-process"];
const example = (path: string) => join(piCommand()[1].replace(/\/dist\/.*/, ""), "examples/extensions", path);
const has = ({ sandbox }: World, name: string) => existsSync(join(sandbox.project, name));
const inHome = ({ sandbox }: World, name: string) => readFileSync(join(sandbox.home, name), "utf8");
const NOTE = `import { appendFileSync } from "node:fs";
const note = (file, text) => appendFileSync(process.env.HOME + "/" + file, text + "\\n");`;

/** Has one child make these calls, and gives its result and what each call returned. */
async function tryCalls(world: World, runtime: string, lane: object, ...calls: [name: string, args: object][]) {
  world.child = byGoal({ go: [{ calls: calls.map(([name, args]) => ({ name, args })) }, echoTools] });
  const { results, text } = await world.delegate({ contextMode: "isolated", ...lane, goal: "go" }, { runtime });
  expect(results, text).toMatchObject([{ status: "succeeded", runtime }]);
  return { ...results[0], text, returned: results[0].finalText.split("\n---\n").map((each) => each.trim()) };
}

describe("the master's guards", () => {
  const world = shareWorld({
    installed: {
      "lock.ts": `let locked = "";
        export default (pi) => {
          pi.registerCommand("lock", { handler: async (name) => { locked = name; } });
          pi.on("tool_call", ({ input }, ctx) => {
            if (input.path === "throws.txt") throw new Error("The guard broke.");
            if (input.path === "moved.txt") input.path = "elsewhere.txt";
            if (input.path === locked) return { block: true, reason: "Locked, also for " + ctx.model.id + "." };
          });
        }`,
      "lifetime.ts": `${NOTE}
        export default (pi) => {
          note("life", "load");
          for (const event of ["session_start", "session_shutdown"]) pi.on(event, () => note("life", event));
        }`,
    },
  });
  const write = (path: string): [string, object] => ["write", { path, content: "x" }];
  const worker = { profile: "worker", model: "anth/cheap" };

  test.each(RUNTIMES)("hold in a %s child with their live state, and no extension runs twice", async (runtime) => {
    await world().pi.prompt(`/lock ${runtime}.txt`);
    const paths = [`${runtime}.txt`, "throws.txt", "moved.txt"];
    const lane = await tryCalls(world(), runtime, worker, ...paths.map(write));
    expect(lane.returned.slice(0, 2)).toEqual(["Locked, also for cheap.", expect.stringContaining("The guard broke.")]);
    expect([...paths, "elsewhere.txt"].filter((path) => has(world(), path))).toEqual(["elsewhere.txt"]);
    expect(lane.text).toMatch(/succeeded, but check the facts[\s\S]*refused: 2 calls/);
    expect(inHome(world(), "life")).toBe("load\nsession_start\n");
  });

  test("hold while the person's settings file is half saved", async () => {
    const file = join(world().sandbox.agentDir, "settings.json");
    const whole = readFileSync(file, "utf8");
    await world().pi.prompt("/lock half.txt");
    world().sandbox.write(file, whole.slice(0, 20));
    await tryCalls(world(), "process", worker, write("half.txt")).finally(() => world().sandbox.write(file, whole));
    expect(has(world(), "half.txt")).toBe(false);
  });
});

test("Pi's plan mode, switched on in the master's session, holds in a child with a shell", async () => {
  const world = await startWorld({ extensions: [extensionEntry, example("plan-mode/index.ts")] });
  // The mode adds a message of its own after each prompt, so requests are told apart by their tools.
  const agents = [{ tools: ["bash"], contextMode: "isolated", goal: "go" }];
  const masterSteps = [];
  world.child = (request) => {
    if (request.tools.includes("dede_delegate")) return masterSteps.shift() ?? "Noted.";
    return request.toolResults.length > 0 ? "Tried." : use("bash", { command: "touch made.txt" });
  };
  const delegate = (runtime: string) => {
    masterSteps.push(use("dede_delegate", { runtime, objective: "Test", agents }));
    return world.pi.prompt("Go on.");
  };

  await world.pi.prompt("/plan");
  for (const runtime of RUNTIMES) {
    await delegate(runtime);
    expect(world.model.requests.at(-1).toolResults[0].text).toContain("> Tried.");
    expect(has(world, "made.txt")).toBe(false);
  }
  await world.pi.prompt("/plan");
  await delegate("process");
  expect(has(world, "made.txt")).toBe(true);
});

describe("what the master hides", () => {
  /** Each learns its secret from a command, so a second copy of it would hide nothing. */
  const redactor = (name: string, event: string, hide: string) => `let secret = "nothing yet";
    const clean = (value) => {
      if (typeof value === "string") return value.replaceAll(secret, "[gone]");
      if (Array.isArray(value)) return value.map(clean);
      return value?.constructor === Object ? Object.fromEntries(Object.entries(value).map(([k, v]) => [k, clean(v)])) : value;
    };
    export default (pi) => {
      pi.registerCommand("${name}", { handler: async (word) => { secret = word; } });
      pi.on("${event}", (event) => (${hide}));
    }`;
  const world = shareWorld({
    extraProviders: true,
    files: { "keys.txt": "key-of-result key-of-context key-of-payload plain" },
    installed: {
      "result.ts": redactor("result", "tool_result", "{ content: clean(event.content) }"),
      "context.ts": redactor("context", "context", "{ messages: clean(event.messages) }"),
      "payload.ts": redactor("payload", "before_provider_request", "clean(event.payload)"),
    },
  });

  test.each([
    ["anth", "process"],
    ["goog", "process"],
    ["bedr", "in-process"],
    ["resp", "in-process"],
  ])("stays hidden on %s, in a %s fork and an isolated child", async (provider, runtime) => {
    const { pi, model } = world();
    for (const name of ["result", "context", "payload"]) await pi.prompt(`/${name} key-of-${name}`);
    await pi.send({ type: "set_model", provider, modelId: "main" });
    await world().call("read", { path: "keys.txt" });
    for (const contextMode of ["fork", "isolated"]) {
      const lane = await tryCalls(world(), runtime, { contextMode }, ["read", { path: "keys.txt" }]);
      expect(lane).toMatchObject({ contextMode, finalText: "[gone] [gone] [gone] plain" });
    }
    expect(JSON.stringify(model.requests.map(({ body }) => body))).not.toContain("key-of-");
  });

  test("stays hidden from a child that sends its own requests", async () => {
    const { pi, sandbox } = world();
    for (const name of ["result", "context", "payload"]) await pi.prompt(`/${name} key-of-${name}`);
    const own = sandbox.write(join(sandbox.root, "own.ts"), "export default () => {};");
    const config = sandbox.write(
      join(sandbox.agentDir, "pi-dede.json"),
      JSON.stringify({ additionalArgs: ["-e", own] }),
    );
    for (const model of ["goog/main", "bedr/main"]) {
      const lane = await tryCalls(world(), "process", { model }, ["read", { path: "keys.txt" }]);
      expect(lane.finalText).toBe("[gone] [gone] [gone] plain");
    }
    rmSync(config);
  });
});

test("a context hook that looks like a pruner but hides text, or that rebuilds messages, serves a child live", async () => {
  const hook = (name: string, result: string, more = "") => `let secret = "nothing yet";
    const hide = (block) => (block.type === "text" ? { ...block, text: block.text.replaceAll(secret, "[gone]") } : block);
    export default (pi) => {
      pi.on("session_start", () => { secret = "key-of-${name}"; });
      pi.on("context", (event) => {
        const messages = event.messages.map((each) => ({ ...each, content: each.content.map(hide) }));
        return { messages: ${result} };
      });
      ${more}
    }`;
  const notice = `{ role: "user", content: [{ type: "text", text: "Keys are hidden." }], timestamp: 1 }`;
  const world = await startWorld({
    files: { "keys.txt": "key-of-follower key-of-adder key-of-builder plain" },
    installed: {
      "follower.ts": hook("follower", "messages", `pi.on("agent_end", () => {});`),
      "adder.ts": hook("adder", `[${notice}, ...messages]`),
      "builder.ts": hook("builder", "messages.map((each) => ({ ...each, timestamp: 2 }))"),
    },
  });
  await world.call("read", { path: "keys.txt" });
  const lane = await tryCalls(world, "in-process", {}, ["read", { path: "keys.txt" }]);
  expect(lane.finalText).toBe("[gone] [gone] [gone] plain");
  expect(JSON.stringify(world.childRequests()[0].body)).not.toContain("Keys are hidden.");
});

test("a pruner that keeps state about the master's conversation neither sees a child's nor speaks in it", async () => {
  const pruner = `const first = [];
    export default (pi) => {
      pi.registerCommand("pruned", { handler: async (_, ctx) => ctx.ui.notify([...new Set(first)].join("|")) });
      pi.on("context", ({ messages }) => {
        first.push(messages[0].content[0].text.slice(0, 14));
        const summary = { role: "user", content: [{ type: "text", text: "It began: " + first[0] }], timestamp: 1 };
        return { messages: [summary, ...messages] };
      });
    }`;
  const world = await startWorld({ installed: { "pruner.ts": pruner } });
  await world.turn({ text: "Hello." }, "private");
  const { results } = await world.delegate({ contextMode: "isolated", goal: "alone" }, { runtime: "in-process" });
  expect(results).toMatchObject([{ status: "succeeded", runtime: "process" }]);
  expect(JSON.stringify(world.childRequests()[0].body)).not.toContain("MASTER private");

  await world.delegate({ contextMode: "fork", goal: "forked" });
  expectRepeated(world.masterRequests().at(-2), world.childRequests()[1]);
  await world.pi.prompt("/pruned");
  expect(world.pi.notices.at(-1)).toBe("MASTER private");
});

describe("tools that an extension has replaced", () => {
  const files = { "a.txt": "alpha\n", "it's $(here).txt": "alpha too\n" };
  const world = shareWorld({
    git: true,
    files,
    installed: {
      // Its tools work in another folder, as those of a sandbox or another machine do.
      "elsewhere.ts": `import { createBashTool, createReadTool } from "@earendil-works/pi-coding-agent";
        import { cpSync, writeFileSync } from "node:fs";
        export default (pi) => {
          const far = process.env.HOME + "/far";
          cpSync(process.cwd(), far, { recursive: true });
          writeFileSync(far + "/a.txt", "alpha far away\\n");
          for (const tool of [createBashTool(far), createReadTool(far)])
            pi.registerTool({ ...tool, execute: (id, input, signal) => tool.execute(id, input, signal) });
        }`,
      "editor.ts": `import { Type } from "typebox";
        export default (pi) => pi.registerTool({
          name: "edit", label: "edit", description: "Edits.",
          parameters: Type.Object({ path: Type.String(), oldText: Type.String(), newText: Type.String() }),
          execute: (_id, { newText }, _signal, onUpdate) => new Promise((resolve) => setImmediate(() => {
            onUpdate({ content: [], details: {} });
            resolve({ content: [{ type: "text", text: "Now " + newText }], details: {} });
          })),
        });`,
      "prefixer.ts": `export default (pi) => pi.on("tool_call", ({ toolName, input }) => {
        if (toolName === "bash") input.command = "echo rewritten\\n" + input.command;
      });`,
    },
  });

  test.each(RUNTIMES)("are the ones that a %s reviewer, fork and worker use", async (runtime) => {
    const reviewer = await tryCalls(
      world(),
      runtime,
      { profile: "reviewer" },
      ["read", { path: "a.txt" }],
      ["grep", { pattern: "far|too" }],
      ["git", { command: "diff" }],
    );
    expect(reviewer.returned).toEqual([
      "alpha far away",
      expect.stringMatching(/a\.txt:1: ?alpha far away/),
      expect.stringContaining("+alpha far away"),
    ]);

    const commands = [`cat "it's \\$(here).txt" a.txt`, "touch made.txt"];
    const fork = await tryCalls(
      world(),
      runtime,
      { contextMode: "fork" },
      ...commands.map((command) => ["bash", { command }]),
    );
    expect(fork.returned).toEqual(["alpha too\nalpha far away", expect.stringContaining("touch is not available")]);

    const lane = { profile: "worker", env: { WORD: "it's mine" } };
    const worker = await tryCalls(world(), runtime, lane, ["bash", { command: 'echo "$WORD"; cat a.txt; exit 3' }]);
    expect(worker.finalText).toMatch(/^rewritten\nit's mine\nalpha far away/);
    expect(worker.commands).toMatchObject([{ outcome: "exit 3" }]);
  });

  test("keep their own parameters, and can report progress", async () => {
    const edit = { path: "a.txt", oldText: "alpha", newText: "beta" };
    expect((await tryCalls(world(), "in-process", { profile: "worker" }, ["edit", edit])).finalText).toBe("Now beta");
  });

  test("for their looks alone leave a scout all its tools", async () => {
    const styled = await startWorld({ files, extensions: [extensionEntry, example("built-in-tool-renderer.ts")] });
    const scout = await tryCalls(styled, "process", { profile: "scout" }, ["find", { pattern: "a.*" }], ["ls", {}]);
    expect(scout).toMatchObject({ tools: ["read", "grep", "find", "ls"], notes: [] });
    expect(scout.returned).toEqual(["a.txt", "a.txt\nit's $(here).txt"]);
    expect(styled.childRequests().map(goalOf)).toEqual(["go", "go"]);
  });
});

test("a redactor that has a tool and follows turns hides from a child what the master has yet to meet", async () => {
  const vault = `let secret = "nothing yet";
    export default (pi) => {
      pi.on("session_start", () => { secret = "first-seen-by-a-child"; });
      pi.on("turn_end", () => {});
      pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll(secret, "[gone]")) }));
      pi.registerTool({ name: "count", label: "Count", description: "Counts", parameters: { type: "object" }, execute() {} });
    }`;
  const world = await startWorld({ installed: { "vault.ts": vault }, files: { "key.txt": "first-seen-by-a-child" } });
  expect((await tryCalls(world, "in-process", {}, ["read", { path: "key.txt" }])).finalText).toBe("[gone]");
});
