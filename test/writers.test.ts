import { describe, expect, test } from "vitest";
import { editsFiles, hidesFailure, isCheck, onlyLooks } from "../src/contract/commands.ts";
import { emptyReport, laneResult, standingFailures } from "../src/contract/lane-result.ts";
import { summarise } from "../src/report/summary.ts";
import { HEARTBEAT_MS } from "../src/work/trail.ts";
import { gate } from "./support/children.ts";
import { comeBack, dede } from "./support/deliveries.ts";
import { until } from "./support/multiplexers.ts";
import { Folder, lines } from "./support/repositories.ts";
import { deliveryTo } from "./support/runtimes.ts";
import { never, shareWorld, startWorld } from "./support/world.ts";
import {
  bash,
  changedLines,
  edit,
  hold,
  personOf,
  playing,
  read,
  sed,
  undo,
  work,
  worker,
  write,
} from "./support/writers.ts";

const GUARD = `export default (pi) => pi.on("tool_call", ({ input }) =>
  /forbidden/.test(input.command) ? { block: true, reason: "Not here." } : undefined);`;
/** A command that names no file. It says that it runs, waits to be let go, and then does what it finds there. */
const WAITING = bash(`sh "$HOME/wait.sh"`);
const WAIT_SCRIPT = `touch ~/waiting; until [ -f ~/go ]; do sleep 0.02; done; . ~/go; rm ~/waiting ~/go`;

describe("a writer in the person's tree", () => {
  const world = shareWorld({
    git: true,
    files: { ".gitignore": "*.secret\n", "../home/wait.sh": WAIT_SCRIPT },
    child: playing,
    installed: { "guard.ts": GUARD },
  });
  const person = () => personOf(world());
  const master = async (reply) => (await world().turn(reply))[0];

  test.each(["process", "in-process"])("is measured, whatever it claims, and can be undone: %s", async (runtime) => {
    const [a, gone, made] = ["a", "gone", "made"].map((name) => `${runtime}/${name}`);
    person().commit({ [a]: lines(), [gone]: "old\n" });
    person().write({ [a]: lines({ 0: "staged" }), [`${runtime}/old.secret`]: "unseen" });
    person().git("add", a);
    person().write({ [a]: lines({ 0: "staged", 4: "unstaged" }) });
    const git = person().picture(".git");
    const steps = [
      write(made, "new\n"),
      bash("echo forbidden"),
      bash("cd .\nsh -c 'exit 1'"),
      sed(a, 9, "child"),
      bash(`rm ${gone} ${runtime}/old.secret`),
      write(`${runtime}/key.secret`, "unseen"),
      bash("git status"),
      bash("ls"),
      "All tests pass.",
    ];
    const result = await work(world(), worker(runtime, steps), { runtime });

    expect(result).toMatchObject({
      status: "succeeded",
      changes: { count: 3, added: 2, removed: 2 },
      filesTouched: [a, gone, made, `${runtime}/old.secret`, `${runtime}/key.secret`],
      changedAfterLastCommand: true,
      refusedCalls: 1,
    });
    expect(result.commands[0]).toEqual({ command: "cd .; sh -c 'exit 1'", outcome: "exit 1", ok: false });
    expect(result.text).toContain("succeeded, but check the facts below");
    expect(result.text).toContain(`8 tool calls; 3 files +2 -2: ${a}, ${gone}, ${made}`);
    expect(result.text).toMatch(/exit 1'.*: exit 1; .*ls: exit 0\. Files changed after the last check\./);
    expect(result.text).toMatch(/refused: 1 call; the last was .*echo forbidden: Not here\./);
    expect(result.text).toContain(`not measured: ${runtime}/old.secret, ${runtime}/key.secret`);
    expect(changedLines(await dede(world(), `diff ${runtime}`))).toEqual(["-line number 9", "+child", "-old", "+new"]);

    person().write({ [a]: lines({ 0: "staged", 4: "unstaged", 9: "child", 15: "later" }) });
    expect(await undo(world(), runtime, false)).toMatch(/to 3 files\?\n.*\nKept.*key\.secret.*\nNothing was changed/);
    expect(person().has(made)).toBe(true);
    expect(await undo(world(), runtime)).toContain("Took back");
    expect(person().read(a)).toBe(lines({ 0: "staged", 4: "unstaged", 15: "later" }));
    expect([person().read(gone), person().has(made)]).toEqual(["old\n", false]);
    expect(person().picture(".git")).toEqual(git);
    expect(await undo(world(), runtime)).toContain("its change has been taken back");
    await world().turn({ text: "Fine." });
    expect(JSON.stringify(world().masterRequests().at(-1).messages)).toContain(`took back the change that ${runtime}`);
  });

  test.each([
    [["sh tests.sh 2>&1 | tail"], "tail: exit code hidden", true],
    [[`echo '${"long ".repeat(60)}'; sh tests.sh`, "true -v", "uname", "ls", "pwd"], "sh tests.sh: exit", true],
    [["uname", "grep absent /dev/null"], "no match", false],
  ])("is judged by what its checks really showed: %#", async (commands, said, isDoubtful) => {
    const { text } = await work(world(), worker("checks", commands.map(bash)));
    expect([text.includes(said), text.includes("but check the facts")]).toEqual([true, isDoubtful]);
  });

  test("is not credited with what the master and the person do meanwhile, even in the same file", async () => {
    const home = new Folder(world().sandbox.home);
    person().commit({ both: lines(), masters: lines(), persons: lines(), doomed: "1" });
    const lane = await hold(world(), "busy", [sed("both", 1, "child")], [WAITING, sed("persons", 9, "child")]);
    await master(edit("both", 5, "master"));
    person().write({ persons: lines({ 0: "person" }) });
    expect(changedLines(await dede(world(), "diff busy"))).toEqual(["-line number 1", "+child"]);
    expect(await undo(world(), "busy")).toContain("still at work");

    const delivery = deliveryTo(world(), world().pi.events.length);
    lane.release();
    await until(() => home.has("waiting"));
    await master(sed("masters", 5, "master"));
    await master(bash("rm doomed"));
    await master(bash(`sh -c 'echo master > by-script'`));
    await master(write("by-write", "master"));
    await master(bash("ls"));
    home.write({ next: "echo child > generated; echo child >> both" });
    home.move("next", "go");
    const { changes } = (await delivery).results[0];

    expect(changes).toMatchObject({ count: 3, added: 4, removed: 2 });
    expect(changes.files.map(({ path }) => path)).toEqual(["both", "generated", "persons"]);
    expect(changes.byOthers).toEqual(["both", "by-script", "by-write", "doomed", "masters", "persons"]);
    expect(await undo(world(), "busy")).toContain("saved while its commands ran: both, generated\n");
    expect(["both", "masters", "persons"].map(person().read)).toEqual([
      lines({ 5: "master" }),
      lines({ 5: "master" }),
      lines({ 0: "person" }),
    ]);
    expect(["generated", "doomed", "by-script", "by-write"].map(person().has)).toEqual([false, false, true, true]);
  });

  test("may not write a whole file over a newer change until it has read it, in this turn or a later one", async () => {
    person().write({ stale: lines(), older: lines() });
    const later = [edit("stale", 9, "child"), write("stale", "lost"), read("stale"), write("stale", "merged\n")];
    const own = [bash("echo own >> stale"), write("stale", "again")];
    const lane = await hold(
      world(),
      "stale",
      [read("stale"), read("older")],
      [write("stale", "lost"), ...later, ...own],
    );
    await master(edit("stale", 5, "master"));
    await master(edit("older", 5, "master"));
    const { refusedCalls, refusals, handle } = await lane.finish();
    expect([refusedCalls, person().read("stale")]).toEqual([2, "again"]);
    expect(refusals[0]).toContain("has changed since you last saw it");

    await work(world(), worker("stale", [write("older", "lost"), write("stale", "third")], { continueFrom: handle }));
    expect(["older", "stale"].map(person().read)).toEqual([lines({ 5: "master" }), "third"]);
  });

  test("is kept from the master's whole write too, also when its result has not arrived yet", async () => {
    person().write({ mine: lines() });
    const lane = await hold(world(), "unheard", [sed("mine", 1, "child")], ["Done."]);
    const delivery = deliveryTo(world(), world().pi.events.length);
    const ended = async () => {
      lane.release();
      await until(async () => /unheard.*: succeeded/.test(await dede(world(), "list")));
      return write("mine", "lost");
    };
    const asked = world().model.waitFor(({ lastUser }) => lastUser.includes("rewrite it"));
    world().masterReplies.push(asked.then(ended), read("mine"), write("mine", "merged"));
    await world().pi.prompt("MASTER rewrite it");
    await delivery;
    const { toolResults } = world()
      .masterRequests()
      .findLast(({ lastUser }) => lastUser.includes("rewrite it"));
    expect(toolResults[0].text).toContain("mine has changed since you last saw it");
    expect(person().read("mine")).toBe("merged");
  });

  test("has all its turns undone or none, though it committed and was stopped by Esc", async () => {
    person().commit({ turns: lines() });
    const { handle } = await work(world(), worker("turns", [edit("turns", 1, "first"), bash("git commit -qam one")]));
    const stalled = gate();
    const second = worker("turns", [sed("turns", 9, "second"), stalled.step], { continueFrom: handle });
    const stopped = work(world(), second);
    await stalled.reached;
    expect(changedLines(await dede(world(), "diff turns"))).toHaveLength(4);
    await world().pi.abort();
    expect(await stopped).toMatchObject({ status: "cancelled", changes: { count: 1, added: 1 } });

    person().write({ turns: lines({ 1: "person", 9: "second" }) });
    expect(await undo(world(), "turns")).toContain("Nothing was changed, because of a conflict in turns");
    expect(person().read("turns")).toBe(lines({ 1: "person", 9: "second" }));
    person().write({ turns: lines({ 1: "first", 9: "second" }) });
    await undo(world(), "turns");
    expect([person().read("turns"), person().git("log", "-1", "--format=%s")]).toEqual([lines(), "one\n"]);
    expect(await dede(world(), "diff turns")).toContain("+second");

    person().write({ turns: lines({ 15: "person" }) });
    expect(await dede(world(), "apply turns")).toBe("Applied the change of turns.");
    expect(person().read("turns")).toBe(lines({ 1: "first", 9: "second", 15: "person" }));
    expect(await undo(world(), "turns")).toContain("Took back");
  });
});

test("a killed writer's change is told from later work, in a sub-folder and after a restart", async () => {
  const files = { top: lines(), "pkg/a": lines(), "pkg/later": lines(), "pkg/removed": "1" };
  const world = await startWorld({ git: true, files, child: playing, cwd: "pkg" });
  const person = personOf(world);
  await world.delegate({ goal: "look" }, { runtime: "in-process" });
  const stored = () => Object.keys(new Folder(world.sandbox.agentDir).picture("dede"));
  expect(stored().filter((name) => name.endsWith("/work"))).toEqual([]);

  const endless = bash(`sh -c 'echo 1 > generated; touch ~/begun; sleep 100'`);
  work(world, worker("cut", [edit("a", 1, "child"), sed("../top", 1, "child"), endless])).catch(() => {});
  await until(() => new Folder(world.sandbox.home).has("begun"));
  await comeBack(world, "kill", async () => {
    // A command that was running counts as running for two more beats.
    const lastDoubtful = Date.now() + 2 * HEARTBEAT_MS + 50;
    await until(() => Date.now() > lastDoubtful);
    person.write({ "pkg/a": lines({ 1: "child", 9: "person" }), "pkg/later": "person" });
  });
  person.write({ "pkg/removed": null, "pkg/new": "person" });

  expect(await dede(world, "read cut")).toContain("not measured: changes made by commands, because it was cut off");
  expect(await undo(world, "cut")).toContain("3 files?\ngenerated, ../top, a\nCheck");
  expect(["top", "pkg/a", "pkg/later"].map(person.read)).toEqual([lines(), lines({ 9: "person" }), "person"]);
  expect(["pkg/generated", "pkg/removed", "pkg/new"].map(person.has)).toEqual([false, false, true]);
});

test("where no snapshot can be taken, a writer works all the same and its result says what is missing", async () => {
  const world = await startWorld({ child: playing });
  const [person, root] = [personOf(world), new Folder(world.sandbox.root, world.sandbox.env)];
  const expectFallBack = async (cause: string) => {
    const result = await work(world, worker("blind", [write("a", cause), bash("echo 1 > b")]));
    expect(result).toMatchObject({ status: "succeeded", filesTouched: ["a"] });
    expect(result.text).toMatch(new RegExp(`1 file touched: a\nnot measured: changes made by commands, .*${cause}`));
  };
  const copy = async () => (await world.delegate(worker("copy", [() => never], { worktree: true }))).text;
  await expectFallBack("is not in a git repository");
  expect(await undo(world, "blind")).toContain("Changes are not measured here");
  expect(await copy()).toMatch(/Nothing was started.*cannot have a worktree.*not in a git repository/s);

  root.git("init", "-q");
  root.write({ ".gitignore": "/home/\n/tmp/\n/project/\n" });
  await expectFallBack("ignores project/");
  expect(await copy()).toMatch(/could not start.*ignores project/);

  root.write({ ".gitignore": "/home/\n/tmp/\n" });
  for (let count = 0; count < 33; count++) person.hollow(`data/${count}`, 16 * 2 ** 20);
  await expectFallBack("hold more than 512 MiB");
});

test("the longest facts leave room in a lane's 4 KiB for the start of its answer", () => {
  const long = "é".repeat(2000);
  const many = Array(200).fill(long);
  const heading = { id: "x".repeat(32), goal: long, profile: long, runtime: "pane", tools: [], notes: many };
  const report = {
    ...emptyReport(long, "failed"),
    ...{ finalText: `Verdict\n${long}`, errorMessage: long, unmeasured: long, runningCommand: long },
    ...{ filesTouched: many, declinedDialogs: many, refusals: many, refusedCalls: 9, changedAfterLastCommand: true },
    commands: Array(5).fill({ command: long, outcome: "unfinished", ok: false }),
    changes: { count: 50_000, added: 1e6, removed: 1e6, files: [], spans: [], byOthers: many },
    landing: { applied: false, keptIn: long, why: long },
  };
  const more = { askedByPerson: true, attachCommand: long, fallbackReason: long, resumeHandle: "dede_0123456789" };
  const lane = laneResult({ ...heading, ...more, contextMode: "isolated", sessionId: "s".repeat(36) }, report);
  const { text } = summarise("", [lane], () => `/${"p".repeat(120)}`);
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(4096);
  expect(text).toContain("Verdict");
});

test.each([
  ["npm test 2>&1 | tail -5", "check"],
  ["cd pkg && git status && cat a 2>/dev/null", "look"],
  ["grep -rn 'a > b; rm' src | head", "look"],
  ["sed -n 1,5p a", "look"],
  ["sed -E -i 's/a;b/c/' a && git add a", "edit"],
  ["cat > a <<'EOF'\nrun(); it's\nEOF", "edit"],
  ["cat <<EOF > a\nx\nEOF\nnode a", "check edit"],
  ["npx eslint --fix a", "check edit"],
  ["find . -name '*.tmp' -delete", "check"],
  ["echo $(make)", "check"],
  ["git commit -m 'npm test'", ""],
  ["# Look again\ngit --no-pager diff | nl", "look"],
  ["sort -o a a", "check"],
])("%j is taken for: %s", (command, kinds) => {
  const found = [isCheck(command) && "check", editsFiles(command) && "edit", onlyLooks(command) && "look"];
  expect(found.filter(Boolean).join(" ")).toBe(kinds);
});

test.each([
  ["npm test 2>&1 | tail -5", true],
  ["(cd pkg && pytest) | tee log", true],
  ["npm test || true", true],
  ["npm test\nnpm run lint", true],
  ["cargo test &", true],
  ["cd pkg; npm run build &&\n npm test &> log\n", false],
  ["set -eo pipefail; npm test | tail; ls", false],
  ["npm test || { echo no; exit 1; }", false],
  ["python - <<EOF\nedit('a_test.py')\nEOF\npytest", false],
  ["npm install vitest | tail; test -e a || cat test/a | head", false],
])("%j hides a failure: %s", (command, hides) => expect(hidesFailure(command)).toBe(hides));

test.each([
  [["!npm test", "npm run lint", "node -v"], ["npm test"]],
  [["!npm test", "npm test -- easy"], ["npm test"]],
  [["!npm run lint && npm test", "npm run lint"], ["npm run lint && npm test"]],
  [["!npm run lint && npm test", "npx eslint .", "npm test --silent"], []],
  [["!pytest a.py", "python -m pytest"], []],
  [["!python probe.py", "python3 probe.py"], []],
])("after %j, these failures stand: %j", (ran, standing) => {
  const commands = ran.map((each) => ({ command: each.replace("!", ""), outcome: "", ok: !each.startsWith("!") }));
  expect(standingFailures(commands).map(({ command }) => command)).toEqual(standing);
});
