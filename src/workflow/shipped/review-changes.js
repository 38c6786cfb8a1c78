export const meta = {
  name: "review-changes",
  description: "Review the changed files in parallel, then verify each finding. args: { files?, base?, focus? }",
};

// With the one that lists the files, these stay within a run's 64 agents.
const MAX_REVIEWERS = 20;
const MAX_VERIFIERS = 40;
const SEVERITIES = ["high", "medium", "low"];

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const list = (items) => ({ type: "array", items });
const text = { type: "string" };
const finding = object({ file: text, line: { type: "integer" }, severity: { enum: SEVERITIES }, problem: text });

const input = Array.isArray(args) ? { files: args } : typeof args === "string" ? { focus: args } : (args ?? {});
const base = input.base ?? "HEAD";
let files = input.files && [input.files].flat();

if (!files) {
  phase("List");
  const listed = await agent(
    `List the files that differ from ${base} (git diff --name-only ${base}) and the untracked files (git status). ` +
      "Leave out deleted, generated and lock files. Do not review anything.",
    { label: "list", profile: "reviewer", schema: object({ files: list(text) }) },
  );
  if (!listed) throw new Error("The changed files could not be listed. Pass them as args.files.");
  files = listed.files;
}
files = [...new Set(files)];
if (files.length === 0) return `No files differ from ${base}.`;

phase("Review");
const size = Math.ceil(files.length / MAX_REVIEWERS);
const groups = Array.from({ length: Math.ceil(files.length / size) }, (_, i) => files.slice(i * size, (i + 1) * size));
const reviews = await pipeline(groups, (group) =>
  agent(
    `Review the changes since ${base} (git diff ${base} -- <file>; read an untracked file whole) in:\n` +
      `${group.join("\n")}\nReport only defects that the changes introduce, each with how it fails. No style remarks.` +
      (input.focus ? `\nFocus: ${input.focus}` : ""),
    { label: `review ${group[0]}`, profile: "reviewer", schema: object({ findings: list(finding) }) },
  ),
);
const findings = reviews
  .flatMap((review) => review?.findings ?? [])
  .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));

phase("Verify");
const verdicts = await pipeline(findings.slice(0, MAX_VERIFIERS), ({ file, line, problem }) =>
  agent(
    `A review of the changes since ${base} claims this defect at ${file}:${line}:\n${problem}\n` +
      "Try to refute it from the code and its callers. It is real only if you can say how it fails.",
    { label: `verify ${file}:${line}`, profile: "reviewer", schema: object({ real: { type: "boolean" }, why: text }) },
  ),
);

return {
  confirmed: findings.flatMap((found, i) => (verdicts[i]?.real ? [{ ...found, why: verdicts[i].why }] : [])),
  unverified: findings.filter((_, i) => !verdicts[i]),
  refuted: verdicts.filter((verdict) => verdict?.real === false).length,
  notReviewed: groups.filter((_, i) => !reviews[i]).flat(),
};
