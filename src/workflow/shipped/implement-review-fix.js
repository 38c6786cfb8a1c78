export const meta = {
  name: "implement-review-fix",
  description: "A worker implements a task, a reviewer checks it, and the same worker fixes. args: { task, rounds? }",
};

const { task, rounds = 2, timeoutSeconds = 900 } = typeof args === "string" ? { task: args } : (args ?? {});
if (typeof task !== "string" || task.trim() === "") throw new Error("Give the task as args, or as args.task.");

const schema = {
  type: "object",
  properties: { problems: { type: "array", items: { type: "string" } } },
  required: ["problems"],
};

phase("Implement");
let handOff = await agent(task, { label: "implement", profile: "worker", timeoutSeconds });
if (handOff === null) throw new Error("The worker did not finish. Check the working tree for partial edits.");
const handOffs = [handOff];

for (let round = 1; ; round++) {
  phase("Review");
  const review = await agent(
    `Review the uncommitted changes (git status, git diff HEAD) made for this task:\n${task}\n\n` +
      `The worker's hand-off, which you should check rather than trust:\n${handOff.slice(0, 3000)}\n\n` +
      "List only problems that must be fixed, each with path:line and how it fails. An empty list approves the change.",
    { label: `review ${round}`, profile: "reviewer", schema },
  );
  if (review === null) return { outcome: "not reviewed", handOffs };
  const { problems } = review;
  if (problems.length === 0) return { outcome: "approved", handOffs };
  if (!(round <= rounds)) return { outcome: "problems remain", problems, handOffs };

  phase("Fix");
  handOff = await agent(
    `A review found these problems. Fix each, or say why it is wrong, and run the checks again:\n- ${problems.join("\n- ")}`,
    { label: `fix ${round}`, continueFrom: "implement", timeoutSeconds },
  );
  if (handOff === null) return { outcome: "fix failed", problems, handOffs };
  handOffs.push(handOff);
}
