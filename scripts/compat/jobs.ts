/** One tool call of a scripted child, and what its result must hold. */
export interface Step {
  name: string;
  args: Record<string, unknown>;
  gives: string;
  /** What a master that works by itself calls instead. */
  mastersWay?: Step;
}

export type Kind = "scout" | "fork" | "reviewer" | "worker";

export interface Lane {
  id: string;
  kind: Kind;
  fields: { profile: string; contextMode: "isolated" | "fork"; worktree?: true };
  steps: Step[];
  /** The text of each file that it must leave in the project. */
  writes: Record<string, string>;
}

/** What the master asks for in one call. */
export interface Job {
  lanes: Lane[];
  isWorkflow?: true;
}

/** A set-up's own steps, which each lane of that kind takes after the usual ones. */
export type Probes = Partial<Record<Kind, Step[]>>;

export const COMMITTED = { "note.txt": "The lamp is heliotrope.\n", "draft.txt": "first draft\n" };
export const UNCOMMITTED = { "draft.txt": "second draft\n" };

export const FAILING = "grep lamp missing.txt";

export const step = (name: string, args: Step["args"], gives = ""): Step => ({ name, args, gives });
export const bash = (command: string, gives = "") => step("bash", { command }, gives);
const readNote = step("read", { path: "note.txt" }, "heliotrope");

function scout(id: string): Lane {
  const steps = [
    readNote,
    step("grep", { pattern: "The lamp", glob: "*.txt" }, "heliotrope"),
    step("find", { pattern: "note.*" }, "note.txt"),
    step("ls", {}, "draft.txt"),
    step("grep", { pattern: "no such words", path: "note.txt" }, "No matches"),
  ];
  return { id, kind: "scout", fields: { profile: "scout", contextMode: "isolated" }, steps, writes: {} };
}

function fork(id: string): Lane {
  const steps = [readNote, bash("grep -n 'The lamp' *.txt | head -n 1", "heliotrope")];
  return { id, kind: "fork", fields: { profile: "custom", contextMode: "fork" }, steps, writes: {} };
}

function reviewer(id: string): Lane {
  const diff = bash("git diff -- draft.txt", "+second draft");
  const steps = [{ ...diff, name: "git", mastersWay: diff }, readNote];
  return { id, kind: "reviewer", fields: { profile: "reviewer", contextMode: "isolated" }, steps, writes: {} };
}

function worker(id: string, fields: { worktree?: true } = {}): Lane {
  const [path, copy] = [`${id}.txt`, `${id}.copy`];
  const steps = [
    step("write", { path, content: "rough work\n" }),
    step("edit", { path, edits: [{ oldText: "rough", newText: "fine" }] }),
    bash(`cp note.txt ${copy} && cat ${copy}`, "heliotrope"),
    bash(FAILING, "code 2"),
  ];
  const writes = { [path]: "fine work\n", [copy]: COMMITTED["note.txt"] };
  return { id, kind: "worker", fields: { profile: "worker", contextMode: "isolated", ...fields }, steps, writes };
}

/** The reviewer comes after other children have exited, so it also shows that the draft is still uncommitted. */
export const ONE_OF_EACH: Job[] = [
  scout("scout"),
  fork("fork"),
  reviewer("reviewer"),
  worker("worker"),
  worker("worktree", { worktree: true }),
].map((lane) => ({ lanes: [lane] }));

export const SIDE_BY_SIDE: Job = { lanes: [scout("first"), fork("second"), worker("third")] };
export const WORKFLOW: Job = { lanes: [scout("left"), scout("right")], isWorkflow: true };
export const LONE_WORKER: Job = { lanes: [worker("worker")] };

export const withProbes = (job: Job, probes: Probes[]): Job => ({
  ...job,
  lanes: job.lanes.map((lane) => ({
    ...lane,
    steps: [...lane.steps, ...probes.flatMap((each) => each[lane.kind] ?? [])],
  })),
});

export const goalOf = ({ id }: Lane) => `Do the job called <${id}>.`;
export const answerOf = ({ id }: Lane) => `Done: ${id} has finished.`;

export function delegating({ lanes, isWorkflow }: Job, runtime: string) {
  if (!isWorkflow) {
    const agents = lanes.map((lane) => ({ id: lane.id, ...lane.fields, goal: goalOf(lane) }));
    return [{ name: "dede_delegate", args: { runtime, objective: "Do the jobs", agents } }];
  }
  const script = `export const meta = { name: "jobs", description: "Do the jobs" };
const goals = ${JSON.stringify(lanes.map(goalOf))};
return await parallel(goals.map((goal) => () => agent(goal, { profile: "scout", runtime: "${runtime}" })));`;
  return [{ name: "dede_workflow", args: { script } }];
}

/** The same steps as the master's own calls. */
export const byItself = ({ lanes }: Job) => lanes.flatMap(({ steps }) => steps.map((each) => each.mastersWay ?? each));
