import { ok } from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Json } from "../harness/apis/wire.ts";
import { byDefault, call } from "./contenders.ts";
import { isCustomMessage, type Master, withMaster } from "./master.ts";
import { format, type Report } from "./report.ts";
import { manyFiles, withRepository } from "./repository.ts";

const FILES = manyFiles(10);
const PATHS = Object.keys(FILES);

/** The answer of an agent that lists the files when it is asked to, and finds no defect. */
function fitting(schema: Json, name = ""): unknown {
  if (schema.type === "array") return name === "files" ? PATHS : [];
  if (schema.type !== "object") return schema.enum?.[0] ?? (schema.type === "string" ? "" : 0);
  return Object.fromEntries(Object.entries(schema.properties).map(([key, part]) => [key, fitting(part, key)]));
}

/** With no findings there is nothing to verify, so every agent comes before verification. */
async function agentsOfAReview({ model, pi }: Master) {
  const tasks: string[] = [];
  model.script = ({ lastUser, toolResults }) => {
    const schema = /JSON Schema:\n(.*)/.exec(lastUser)?.[1];
    if (!schema) return "Noted.";
    if (toolResults.length === 0) {
      tasks.push(lastUser);
      return call("git", { command: "git diff --name-only HEAD" });
    }
    ok(toolResults[0]?.text.includes(String(PATHS[0])), `A reviewer could not see the change: ${toolResults[0]?.text}`);
    return JSON.stringify(fitting(JSON.parse(schema)));
  };
  const [result] = await Promise.all([pi.waitFor(isCustomMessage), pi.prompt("/dede run review-changes")]);
  const said = JSON.stringify(result);
  ok(said.includes('"status":"succeeded"') && said.includes("confirmed"), `The review failed: ${said.slice(0, 500)}`);
  for (const path of PATHS) ok(tasks.join().includes(path), `No agent was given ${path}`);
  return tasks.length;
}

export async function review(report: Report) {
  const row = (lines: number) => `Agents of review-changes before verification, ten edits of ${format(lines)} lines`;
  const [small, large] = [3, 1000];
  for (const lines of [small, large]) {
    const measure = () =>
      withRepository(FILES, async ({ folder }) => {
        for (const path of PATHS) writeFileSync(join(folder, path), FILES[path] + "retry(options);\n".repeat(lines));
        return { [row(lines)]: await withMaster(byDefault, agentsOfAReview, { cwd: folder }) };
      });
    await report.sample([byDefault], measure, 1);
  }
  report.bound([row(small), byDefault], "=", 1);
  report.bound([row(large), byDefault], ">", report.value([row(small), byDefault]));
}
