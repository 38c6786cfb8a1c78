export const meta = {
  name: "implement-review-fix",
  description: "A worker implements a task, a reviewer checks just its change, and the same worker fixes. args: the task in words, or { task, rounds?, timeoutSeconds? }",
};

const { task, rounds = 2, timeoutSeconds = 900 } = typeof args === "string" ? { task: args } : (args ?? {});
if (typeof task !== "string" || task.trim() === "") throw new Error("Give the task as args, or as args.task.");

const PART_BYTES = 90_000;
const MAX_REVIEWERS = 8;
const PATHS_LISTED = 30;
const schema = {
  type: "object",
  properties: { problems: { type: "array", items: { type: "string" } } },
  required: ["problems"],
};

/** The labels of the worker's turns. */
const turns = [];
const handOffs = [];
const bullets = (items) => items.map((item) => `- ${item.replace(/\s+/g, " ")}`).join("\n");
const listed = (paths) =>
  paths.slice(0, PATHS_LISTED).map((path) => `\`${path}\``).join(", ") +
  (paths.length > PATHS_LISTED ? ` and ${paths.length - PATHS_LISTED} more` : "");

async function work(label, prompt, options) {
  turns.push(label);
  const handOff = await agent(prompt, { label, timeoutSeconds, ...options });
  if (handOff !== null) handOffs.push(handOff);
  return handOff !== null;
}

/** The latest outcome of each command that the worker ran, and what speaks against its work. */
function measure() {
  const all = turns.map(facts);
  const checks = [...new Map(all.flatMap(({ commands }) => commands).map((each) => [each.command, each])).values()];
  const outcomes = checks.map(({ command, outcome }) => `${command}: ${outcome}`);
  // A check that failed in an earlier turn stands until it is run again.
  const standing = all.flatMap(({ concerns }) => concerns).filter((concern) => outcomes.includes(concern));
  const at = all.findLastIndex(({ commands }) => commands.length > 0);
  const isStale = all[at]?.changedAfterLastCommand || all.slice(at + 1).some(({ filesTouched }) => filesTouched.length);
  const warnings = new Set([...standing, ...all.at(-1).concerns]);
  for (const { unmeasured } of all) if (unmeasured) warnings.add(`not measured: ${unmeasured}`);
  if (at < 0) warnings.add("no command was run, so nothing was checked");
  else if (isStale) warnings.add("files changed after the last check");
  return { checks, warnings: [...warnings] };
}

const checkLines = (checks) => checks.map(({ command, outcome }) => `\`${command}\`: ${outcome}`);

/** Null if a reviewer gave no answer. */
async function review(round, parts, undiffed) {
  const { checks, warnings } = measure();
  const none = { text: undiffed.length > 0 ? "There is no diff.\n" : "No change to a file was seen.\n" };
  const answers = await pipeline(parts.length > 0 ? parts : [none], (part, _, index) =>
    agent(
      `Review the change that a worker made for this task:\n${task}\n\n` +
        "Here is its change. Other uncommitted work in the tree is the user's own, and is not under review. " +
        `The number before a line is its line in the file now.\n\n${part.text}\n=== End of the diff\n` +
        (parts.length > 1 ? "Other reviewers have the rest of the change.\n" : "") +
        (index === 0 && undiffed.length > 0 ? `It also changed these, so read them: ${listed(undiffed)}\n` : "") +
        `\nIts commands, as measured:\n${bullets(checkLines(checks))}\n` +
        (warnings.length > 0 ? `Against it: ${warnings.join("; ")}\n` : "") +
        `\nIts hand-off, which you should check rather than trust:\n${handOffs.at(-1).slice(0, 3000)}\n\n` +
        "List only problems that must be fixed, each with path:line and how it fails. An empty list approves the change.",
      { label: `review ${round}${parts.length > 1 ? `.${index + 1}` : ""}`, profile: "reviewer", schema },
    ),
  );
  return answers.includes(null) ? null : answers.flatMap(({ problems }) => problems);
}

/** The worker's whole change so far, as the reviewers get it. */
async function readChange() {
  const { files, leftOut } = await changes({ of: turns });
  const parts = diffParts(files, PART_BYTES);
  const overflow = parts.splice(MAX_REVIEWERS).flatMap(({ paths }) => paths);
  return { files, parts, undiffed: [...new Set([...leftOut.map(({ path }) => path), ...overflow])] };
}

async function finish(outcome, problems) {
  const { files, undiffed } = await readChange();
  const { checks, warnings } = measure();
  const { handle, errorMessage } = facts(turns.at(-1));
  const total = (key) => files.reduce((sum, file) => sum + file[key], 0);
  const paths = [...new Set(files.map(({ path }) => path))];
  const caveats = [errorMessage, ...warnings].filter(Boolean);
  const verdict = `**${outcome[0].toUpperCase()}${outcome.slice(1)}**`;
  report(
    [
      caveats.length > 0 ? `${verdict}. Check this:\n${bullets(caveats)}` : `${verdict}.`,
      problems && `**Problems**\n${bullets(problems)}`,
      paths.length > 0 && `**Changed** (+${total("added")} -${total("removed")}): ${listed(paths)}`,
      undiffed.length > 0 && `**Changed, and shown to no reviewer as a diff:** ${listed(undiffed)}`,
      paths.length + undiffed.length === 0 && "**No change to a file was seen.**",
      checks.length > 0 && `**Checks, as measured**\n${bullets(checkLines(checks))}`,
      paths.length > 0 && handle && `\`/dede diff ${handle}\` shows it, and \`/dede undo ${handle}\` takes it back.`,
      `**The worker's last hand-off**\n\n${handOffs.at(-1)}`,
    ].filter(Boolean).join("\n\n"),
  );
  return { outcome, problems, handOffs, checks, warnings };
}

phase("Implement");
if (!(await work("implement", task, { profile: "worker" }))) {
  const { errorMessage, filesTouched } = facts("implement");
  const left = filesTouched.length > 0 ? `It left changes in ${listed(filesTouched)}.` : "Check for partial edits.";
  throw new Error(`The worker did not finish: ${errorMessage} ${left}`);
}

for (let round = 1; ; round++) {
  phase("Review");
  const { parts, undiffed } = await readChange();
  const problems = await review(round, parts, undiffed);
  if (problems === null) return finish("not reviewed");
  if (problems.length === 0) return finish("approved");
  if (!(round <= rounds)) return finish("problems remain", problems);

  phase("Fix");
  const prompt = `A review found these problems. Fix each, or say why it is wrong, and run the checks again:\n${bullets(problems)}`;
  if (!(await work(`fix ${round}`, prompt, { continueFrom: "implement" }))) return finish("fix failed", problems);
}
