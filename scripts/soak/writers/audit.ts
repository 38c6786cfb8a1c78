import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Findings } from "../findings.ts";
import type { Row } from "../listing.ts";
import { type Edit, shareOf, timesIn, withoutEdits } from "./edits.ts";
import type { Writer } from "./plans.ts";
import { differences, pictureOf, SHARED } from "./repository.ts";

const keptCopyIn = (row: Row | undefined) => /not applied: its work is kept in (.+)/.exec(row?.facts ?? "")?.[1];

/** Knows every edit that has been made, and checks where each is now. */
export class Audit {
  readonly writers: Writer[] = [];
  readonly mastersEdits: Edit[] = [];
  readonly #project: string;
  readonly #findings: Findings;
  readonly #personsWork: Map<string, string>;
  readonly #gitFolder: Map<string, string>;

  constructor(project: string, findings: Findings) {
    this.#project = project;
    this.#findings = findings;
    this.#personsWork = pictureOf(project);
    this.#gitFolder = pictureOf(join(project, ".git"));
  }

  /** All are checked each time, because any later landing or repair could harm an earlier one. */
  check(rows: Row[]) {
    const findings = this.#findings;
    const tree = pictureOf(this.#project);
    const harmed = differences(this.#personsWork, withoutEdits(tree));
    findings.check(harmed.length === 0, `the tree has changes that nobody made: ${harmed.slice(0, 5)}`);
    const inGit = differences(this.#gitFolder, pictureOf(join(this.#project, ".git")));
    findings.check(inGit.length === 0, `the person's .git has changed: ${inGit.slice(0, 5)}`);
    for (const { id } of this.mastersEdits) {
      const times = timesIn(tree, SHARED, id);
      findings.check(times === 1, `the master's edit ${id} is in the tree ${times} times`);
    }
    for (const writer of this.writers)
      this.#checkWriter(writer, tree, keptCopyIn(rows.find(({ id }) => id === writer.id)));
  }

  #checkWriter(writer: Writer, tree: Map<string, string>, listedCopy: string | undefined) {
    const check = (isSo: unknown, fault: string) => this.#findings.check(isSo, `${writer.id} ${fault}`);
    const share = shareOf(tree, writer);
    check(share === "all" || share === "none", `is half applied: the tree has ${share}`);
    check(share === "all" || !writer.hasLanded, `was applied, and the tree has ${share}`);
    check(share === "none" || writer.hasLanded, `was not applied, and the tree has ${share}`);
    if (share !== "none" || !writer.hasEdited) return;
    check(listedCopy, "is not in the tree, and /dede list names no copy");
    for (const copy of new Set([listedCopy, writer.result?.landing?.keptIn].filter((path) => path !== undefined))) {
      const kept = existsSync(copy) ? shareOf(pictureOf(copy), writer) : "gone, so it has none";
      check(kept === "all", `is not in the tree, and its copy has ${kept}`);
    }
  }
}
