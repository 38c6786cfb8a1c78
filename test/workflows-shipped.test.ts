import { execFileSync } from "node:child_process";
import { globSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { initTheme } from "@earendil-works/pi-coding-agent";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { WorkflowState } from "../src/contract/workflow-state.ts";
import { workflowRows } from "../src/ui/workflow.ts";
import { use } from "./support/children.ts";
import { isDelivery } from "./support/runtimes.ts";
import { goalOf, shareWorld } from "./support/world.ts";

const SMALL = Array.from({ length: 8 }, (_, index) => `pkg/small${index}.js`);
const GUARD = `export default (pi) => {
  pi.on("tool_call", ({ input }) => (input.path?.endsWith(".env") ? { block: true, reason: "Private" } : undefined));
  pi.on("tool_result", ({ content }) => ({ content: content.map((part) => ({ ...part, text: part.text.replace(/hunter\\d/g, "[hidden]").replace(/cut here.*/s, "") })) }));
};`;

/** What a person sees of a run, without colours. */
function screen(state: WorkflowState): string {
  initTheme("dark");
  const theme = { fg: (_, text) => text, bold: (text) => text };
  const rows = workflowRows(state, { theme, expanded: false, keys: { keyHint: () => "" } }, 200);
  return stripVTControlCharacters(rows.join("\n"));
}

describe("on Pi's compiled binary, started in a sub-folder of a branch with uncommitted work", () => {
  const files = Object.fromEntries(
    [...SMALL, "pkg/gone.js", "top.js", "main.js"].map((path) => [path, `// ${path}\n`]),
  );
  const world = shareWorld({ compiled: true, cwd: "pkg", git: true, files, installed: { "guard.js": GUARD } });

  async function run(line: string) {
    const { pi } = world();
    const before = world().childRequests().length;
    const [{ message }] = await Promise.all([pi.waitFor(isDelivery), pi.prompt(`/dede run ${line}`)]);
    const state: WorkflowState = message.details.workflow;
    const prompts = world()
      .childRequests()
      .slice(before)
      .filter(({ toolResults }) => toolResults.length === 0);
    return { state, text: message.content, prompts: prompts.map(goalOf), json: () => JSON.parse(`${state.value}`) };
  }

  beforeAll(() => {
    const { write, project, env } = world().sandbox;
    const git = (...args: string[]) => execFileSync("git", args, { cwd: project, env, stdio: "pipe" });
    git("branch", "feature");
    write("main.js", "moved on in main\n");
    git("commit", "-am", "Main moves on");
    git("checkout", "feature");
    for (const path of SMALL) write(path, "committed on the branch\n");
    git("commit", "-am", "The branch");
    git("rm", "pkg/gone.js");
    write("top.js", "// top.js\nlogin('hunter2');\n");
    write("pkg/new.js", "untracked\n");
    write("pkg/.env", "KEY=private\n");
    write("pkg/logo.png", "\0");
    write("yarn.lock", "locked\n");
  });

  test("review-changes main gives the branch to one reviewer, and reads as a review", async () => {
    const finding = (file: string, severity: string, problem: string) => ({ file, line: 2, severity, problem });
    const [slight, grave] = [finding("new.js", "low", "Slight."), finding("../top.js", "high", "It logs in *twice*.")];
    world().child = (request) => {
      const goal = goalOf(request);
      const findings = [{ ...slight, file: "pkg/new.js" }, finding("new.js", "medium", "Imagined."), grave];
      if (goal.startsWith("Review")) return JSON.stringify({ findings });
      if (goal.includes("Slight")) return { error: { status: 400, message: "No credit." } };
      return JSON.stringify({ real: goal.includes("2 +login"), why: "Seen." });
    };
    const { state, text, prompts, json } = await run("review-changes main");
    const [review = "", ...others] = prompts;
    expect(review.match(/(?<=^=== )\S+ \(\w+/gm)).toEqual([
      "gone.js (deleted",
      "new.js (added",
      ...SMALL.map((path) => `${path.slice(4)} (modified`),
      "../top.js (modified",
    ]);
    expect(review).toContain("2 +login('[hidden]');");
    expect(prompts.join()).not.toMatch(/moved on|hunter2|KEY=|Focus/);
    expect(others.filter((prompt) => prompt.startsWith("Review"))).toEqual([]);
    expect(json()).toEqual({
      confirmed: [{ ...grave, why: "Seen." }],
      unverified: [slight],
      refuted: 1,
      notReviewed: ["logo.png", ".env", "../yarn.lock"],
    });
    expect(text).toMatch(
      /> \*\*2 findings\*\* in 11 files .*> 1\. \*\*high\*\* `\.\.\/top\.js:2`.*`\.env`: a guard withheld/s,
    );
    expect(screen(state)).toMatch(
      /^2 findings in 11 files .*3 not reviewed.*^1\. high \.\.\/top\.js:2\n +It logs in twice\.\n +Confirmed: Seen\..*^2\. low new\.js:2.*Not verified.*^Not reviewed\n- logo\.png: binary/ms,
    );
  });

  test("review-changes takes a focus or files, and refuses a base that is not there", async () => {
    world().child = () => '{"findings":[]}';
    const focused = await run("review-changes races");
    expect(focused.prompts).toEqual([expect.stringMatching(/new\.js.*Focus: races/s)]);
    expect(focused.prompts[0]).not.toContain("committed on the branch");
    const some = await run('review-changes {"base": "main", "files": ["./small1.js", "typo.js"]}');
    expect([some.prompts[0]?.match(/^=== \S+ \(/gm), some.json().notReviewed]).toEqual([
      ["=== small1.js ("],
      ["typo.js"],
    ]);
    expect((await run("review-changes origin/main")).state.error?.message).toMatch(/"origin\/main" is not a branch/);
  });

  test("review-changes does not count as reviewed a diff that an extension has shortened", async () => {
    const file = world().sandbox.write("pkg/long.js", "cut here\nunseen\n");
    onTestFinished(() => rmSync(file));
    world().child = () => '{"findings":[]}';
    expect((await run('review-changes ["long.js"]')).text).toMatch(/Nothing was reviewed.*a guard cut part of it/s);
  });

  test("a part of a large diff is far longer than a lane's goal, and is not stored with each record", async () => {
    const { write, agentDir } = world().sandbox;
    const file = write("pkg/large.js", `${"const filler = 'of a long generated table';\n".repeat(1200)}// the end\n`);
    onTestFinished(() => rmSync(file));
    world().child = () => '{"findings":[]}';
    const { prompts, json } = await run('review-changes ["large.js"]');
    expect([prompts.length, json().notReviewed]).toEqual([2, []]);
    expect(prompts.join()).toContain("1201 +// the end");
    const [stateFile = ""] = globSync(join(agentDir, "dede/**/state.json"));
    expect(readFileSync(stateFile, "utf8").split("long generated table").length).toBeLessThan(200);
  });

  test("implement-review-fix reviews only its worker's change, and shows the checks as measured", async () => {
    const file = world().sandbox.write("pkg/sum.js", "// the person's own line\n");
    onTestFinished(() => rmSync(file));
    world().child = (request) => {
      const goal = goalOf(request);
      if (goal.startsWith("Review"))
        return JSON.stringify({ problems: goal.includes("+a - b") ? ["It subtracts"] : [] });
      const sum = goal.includes("It subtracts") ? "a + b" : "a - b";
      const command = `printf "// the person's own line\\n${sum}\\n" > sum.js`;
      return [use("bash", { command }), use("bash", { command: "test -e tests" }), "All tests pass."][
        request.toolResults.length
      ];
    };
    const { state, text, prompts, json } = await run("implement-review-fix Add a sum");
    expect(state.agents.map(({ label }) => label)).toEqual(["implement", "review 1", "fix 1", "review 2"]);
    expect(state.agents[2]?.sessionId).toBe(state.agents[0]?.sessionId);
    expect(prompts[3]?.match(/^(=== \S+ \(.*|[ \d]{4} [+-].*)/gm)).toEqual(["=== sum.js (modified)", "   2 +a + b"]);
    expect(prompts[3]).toContain("`test -e tests`: exit 1");
    expect(json()).toMatchObject({ outcome: "approved", warnings: ["test -e tests: exit 1"] });
    expect(text).toContain("> **Approved**. Check this:\n> - test -e tests: exit 1");
    expect(screen(state)).toContain("▲ fix 1  1 file +1 -1; test -e tests: exit 1");
  });

  test("outside git, review-changes says so, and implement-review-fix names the files to its reviewer", async () => {
    const git = join(world().sandbox.project, ".git");
    renameSync(git, `${git}-away`);
    onTestFinished(() => renameSync(`${git}-away`, git));
    world().child = (request) => {
      if (goalOf(request).startsWith("Review")) return '{"problems":[]}';
      return request.toolResults.length > 0 ? "Done." : use("write", { path: "../../note.txt", content: "1" });
    };
    expect((await run("review-changes")).state.error?.message).toMatch(/is not in a git repository/);
    const { prompts, json } = await run("implement-review-fix Leave a note");
    expect([prompts[1], json().outcome]).toEqual([
      expect.stringContaining("so read them: `../../note.txt`"),
      "approved",
    ]);
    expect(json().warnings.join()).toContain("not measured: changes made by commands");
  });
});
