import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Pi } from "../../harness/pi.ts";
import { bounded } from "../../harness/waiting.ts";
import type { Findings } from "../findings.ts";
import { closePanes, dede, listOf, untilReported } from "../listing.ts";
import { type Random, seeded } from "../random.ts";
import { delegateCall, goalOf, type Stage, setStage } from "../stage.ts";
import { Audit } from "./audit.ts";
import { mountDisk, unmountDisk } from "./disks.ts";
import { bigFile, doomedFile } from "./edits.ts";
import { resolverOf, WritersModel } from "./model.ts";
import { planRound, type Round, type Writer } from "./plans.ts";
import { play } from "./play.ts";
import { makeDirtyRepository } from "./repository.ts";

/** Three writers in private copies and the master edit one dirty repository, for `rounds` rounds of trouble. */
export async function soakWriters(seed: string, rounds: number, findings: Findings) {
  let model: WritersModel;
  const stage = await setStage((request) => model.reply(request));
  const { project, agentDir, write } = stage.sandbox;
  // Pi's sessions stay on the real disk, since what a full one does to them is Pi's matter.
  const disks = [project, join(agentDir, "dede")].filter(mountDisk);
  try {
    makeDirtyRepository(stage.sandbox);
    const audit = new Audit(project, findings);
    let pi = stage.startMaster();
    // Pi saves a session once it has a message.
    await pi.prompt("MASTER: hello.");
    for (let number = 1; number <= rounds && findings.faults.length === 0; number++) {
      const random = seeded(`${seed} writers ${number}`);
      const round = planRound(random, number, disks.length > 0);
      const hasStep = round.trouble === "kill" || round.trouble === "full disk";
      const trouble = hasStep ? `${round.trouble} while ${round.step}` : round.trouble;
      findings.place = `round ${number} (${round.runtime}, ${trouble})`;
      findings.count(`trouble: ${trouble}`);
      for (const { id } of round.writers) write(doomedFile(id), "untracked\n");
      audit.writers.push(...round.writers);
      model = new WritersModel(audit.writers);
      const played = await play({ round, stage, model, random, findings, disks, pi });
      pi = played.pi;
      audit.mastersEdits.push(...played.mastersEdits);
      findings.count("edits of the master", played.mastersEdits.length);
      await noteResults(round, pi, findings);
      audit.check(await listOf(pi, ""));

      await closePanes(pi);
      // Some copies are left for later rounds, and grow stale.
      const kept = audit.writers.filter(({ hasEdited, hasLanded }) => hasEdited && !hasLanded);
      for (const writer of kept)
        if (findings.faults.length === 0 && (number === rounds || random.percent(50)))
          await bringBack(writer, stage, pi, random, findings);
      for (const { id } of audit.writers) rmSync(join(project, bigFile(id)), { force: true });
      audit.check(await listOf(pi, ""));
    }
    await bounded("Quitting", 30, pi.stop());
    await stage.checkNothingLeft(findings, { hadKills: true });
  } finally {
    for (const disk of disks) unmountDisk(disk);
    await stage.close();
  }
}

function fateOf({ result, hasEdited }: Writer) {
  if (result?.landing?.applied) return "applied";
  if (!hasEdited) return "stopped early";
  if (result?.status !== "succeeded") return "kept after a failed turn";
  return result.landing?.why?.startsWith("conflict") ? "kept after a conflict" : "kept after a fault";
}

async function noteResults({ writers, trouble }: Round, pi: Pi, findings: Findings) {
  const { results } = await untilReported(pi);
  for (const writer of writers) {
    writer.result = results.find(({ id }) => id === writer.id);
    const { errorMessage, landing } = writer.result ?? {};
    const fate = fateOf(writer);
    writer.hasLanded = fate === "applied";
    findings.count(`writers ${fate}`);
    const isUsual =
      writer.hasLanded ||
      writer.sawHalfSaved ||
      fate === (writer.fails ? "kept after a failed turn" : "kept after a conflict");
    findings.check(isUsual || trouble !== "none", `${writer.id} was ${fate}: ${errorMessage ?? landing?.why}`);
    findings.check(writer.result || !writer.hasEdited, `${writer.id} has no result`);
  }
}

/** A kept copy is worth something only if its work can still land. */
async function bringBack(writer: Writer, stage: Stage, pi: Pi, random: Random, findings: Findings) {
  const handle = writer.result?.handle;
  if (random.percent(60)) {
    const said = await dede(pi, `apply ${handle}`);
    writer.hasLanded = said.includes("Applied the change");
    if (writer.hasLanded) return findings.count("kept copies applied by hand");
    findings.check(said.includes("conflict in"), `/dede apply ${writer.id} said: ${said}`);
  }
  const id = resolverOf(writer.id);
  const call = delegateCall([{ id, goal: goalOf(id), startFrom: handle }], { runtime: "in-process" });
  const [end] = await bounded("A call", 120, stage.ask(pi, "MASTER: resolve it.", [{ calls: [call] }]));
  writer.hasLanded = end?.result.details.results[0].landing?.applied;
  findings.check(writer.hasLanded, `going on with ${writer.id} gave: ${end?.result.content[0].text}`);
  findings.count("kept copies resolved through startFrom");
}
