import { setTimeout as sleep } from "node:timers/promises";
import type { ModelRequest, Reply } from "../../harness/model.ts";
import { answerOf, laneOf } from "../stage.ts";
import { DONE, HALF_SAVED, resolving, writersEdit } from "./edits.ts";
import type { Writer } from "./plans.ts";

const REFUSAL = { error: { status: 400, message: "Refused" } };

export const resolverOf = (id: string) => `${id}-again`;

/** The model of one round's writers, and of the children that go on from earlier ones. */
export class WritersModel {
  /** Resolves when a writer has got its copy. */
  readonly working = Promise.withResolvers<void>();
  /** No writer answers before this is resolved. */
  readonly mayAnswer = Promise.withResolvers<void>();
  /** Resolves when the first answer is sent. */
  readonly answering = Promise.withResolvers<void>();
  readonly #writers: Writer[];

  constructor(writers: Writer[]) {
    this.#writers = writers;
  }

  async reply(request: ModelRequest): Promise<Reply> {
    const id = String(laneOf(request));
    const writer = this.#writers.find((each) => each.id === id || resolverOf(each.id) === id);
    if (!writer) throw new Error(`A request came from no writer: ${request.lastUser.slice(-200)}`);
    const [output] = request.toolResults;
    this.working.resolve();
    if (!output) return writer.id === id ? writersEdit(writer) : resolving(writer);
    writer.sawHalfSaved ||= output.text.includes(HALF_SAVED);
    if (!output.text.includes(DONE)) return REFUSAL;
    if (writer.id !== id) return answerOf(id);
    writer.hasEdited = true;
    await this.mayAnswer.promise;
    await sleep(writer.thinkMs);
    this.answering.resolve();
    return writer.fails ? REFUSAL : answerOf(id);
  }
}
