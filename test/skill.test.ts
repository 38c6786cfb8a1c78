import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { Errors } from "typebox/value";
import { describe, expect, test } from "vitest";
import type { Json } from "../scripts/harness/apis/wire.ts";
import type { ModelRequest } from "../scripts/harness/model.ts";
import { runPi } from "../scripts/harness/pi.ts";
import { configSchema } from "../src/config/schema.ts";
import { RoutedCallSchema } from "../src/contract/call.ts";
import { repairCall } from "../src/contract/repair.ts";
import { parseScript } from "../src/workflow/parse.ts";
import { shareWorld } from "./support/world.ts";

const root = resolve(import.meta.dirname, "..");
const read = (file: string): string => readFileSync(resolve(root, file), "utf8");
const skillFiles = globSync("skills/**/*.md", { cwd: root });
const blocks = (language: string) =>
  [...globSync("*.md", { cwd: root }), ...skillFiles].flatMap((file) =>
    [...read(file).matchAll(new RegExp(`^ *\`\`\`${language}\\n([\\s\\S]*?)^ *\`\`\``, "gm"))].map(
      ([, text = ""], index) => ({ place: `${file} #${index + 1}`, text }),
    ),
  );
const calls = blocks("json").filter(({ text }) => text.includes('"agents"'));
const configurations = blocks("json").filter(({ text }) => !text.includes('"agents"'));
const scripts = blocks("js").filter(({ text }) => /\bmeta\b|\bagent\(/.test(text));

// Installed, rather than given with -e, so that children discover the package and its skill too.
const world = shareWorld({ extensions: [], settings: { packages: [root] } });

describe("the examples in the skill and the documents", () => {
  test("are found", () => {
    expect(Math.min(calls.length, configurations.length, scripts.length)).toBeGreaterThan(0);
  });

  test.each(calls)("$place is a call that needs no repair, and that Pi plans", async ({ text }) => {
    const call = JSON.parse(text);
    expect(Errors(RoutedCallSchema, call)).toEqual([]);
    expect(repairCall(call)).toEqual(call);
    // A refusal names every fault, so one planted fault shows the others without starting a child.
    const { text: refusal } = await world().call("dede_delegate", { ...call, runtime: "process", planted: 1 });
    const faults = refusal.match(/^- .*/gm)?.filter((fault) => !/the handle dede_\w{10} is unknown/.test(fault));
    expect(faults).toEqual([expect.stringContaining("planted is not a field")]);
  });

  test.each(configurations)("$place is a valid configuration file", ({ text }) => {
    expect(configSchema(root).safeParse(JSON.parse(text)).error).toBeUndefined();
  });

  test.each(scripts)("$place is a workflow script that parses", ({ text }) => {
    expect(parseScript(text).description).not.toBe("");
  });
});

describe("the skill", () => {
  test("links to each of its recipes, and to nothing that is missing", () => {
    const skill = "skills/pi-dede/SKILL.md";
    const links = [...read(skill).matchAll(/\]\((.*?)\)/g)].map(([, link = ""]) => resolve(root, dirname(skill), link));
    expect(links.filter(existsSync)).toEqual(links);
    expect([...links, resolve(root, skill)].sort()).toEqual(skillFiles.map((file) => resolve(root, file)).sort());
  });

  test.each(["process", "in-process"])(
    "is listed for the master, and not for an isolated %s child",
    async (runtime) => {
      const lane = { id: "clean", contextMode: "isolated", goal: `Say ${runtime}` };
      expect((await world().delegate(lane, { runtime })).status).toBe("succeeded");
      expect(world().masterRequests().at(-1)?.system).toContain("<name>pi-dede</name>");
      expect(JSON.stringify(world().childRequests().at(-1)?.body)).not.toContain("<name>pi-dede</name>");
    },
  );

  test("loads with /skill:pi-dede", async () => {
    await world().pi.prompt("/skill:pi-dede Split this review");
    expect(world().model.requests.at(-1)?.lastUser).toMatch(/Write each goal as a contract[\s\S]*Split this review/);
  });
});

describe("what the model pays for", () => {
  const latest = (): ModelRequest => world().model.requests.at(-1) as ModelRequest;

  test("the installed package adds at most 3,300 bytes to a request, skill listing included", async () => {
    const { sandbox, pi } = world();
    await pi.send({ type: "new_session" });
    await pi.prompt("MASTER hello");
    const installed = latest();
    await runPi(sandbox, ["--no-extensions", "--no-skills", "-p", "MASTER hello"]);
    const bare = latest();
    expect(installed.tools).toEqual([...bare.tools, "dede_delegate", "dede_agents"]);
    // The listing holds the skill's path, so the checkout's is swapped for that of a real installation.
    const path = "/Users/a-long-user-name/.pi/agent/git/github.com/a-long-owner-name/pi-dede";
    expect(installed.bytes - bare.bytes - Buffer.byteLength(root) + path.length).toBeLessThanOrEqual(3300);
  });

  test("dede_workflow is declared in under 1,200 bytes", async () => {
    await world().pi.send({ type: "new_session" });
    await world().pi.prompt("/dede workflow on");
    await world().pi.prompt("MASTER hello");
    const declaration = latest().body.tools.find(({ name }: Json) => name === "dede_workflow");
    expect(Buffer.byteLength(JSON.stringify(declaration))).toBeLessThan(1200);
  });
});
