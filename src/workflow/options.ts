import { type Static, type TObject, Type } from "typebox";
import { oneLine } from "../text/plain.ts";
import { schemaFaults } from "./structured.ts";

const text = Type.Optional(Type.String());
const texts = Type.Optional(Type.Union([Type.String(), Type.Array(Type.String())]));

export const AgentOptions = Type.Object({
  label: text,
  phase: text,
  profile: text,
  model: text,
  thinking: text,
  runtime: text,
  contextMode: text,
  continueFrom: text,
  startFrom: text,
  worktree: Type.Optional(Type.Boolean()),
  timeoutSeconds: Type.Optional(Type.Number()),
  schema: Type.Optional(Type.Object({})),
});

export const ChangesOptions = Type.Object({ base: text, of: texts, files: texts });

/** The options of a script's call, less the empty ones. Throws when they do not fit. */
export function readOptions<Shape extends TObject>(shape: Shape, given: unknown): Static<Shape> {
  const raw = given ?? {};
  const known = Object.keys(shape.properties);
  const choices = `Options: ${known.join(", ")}.`;
  if (typeof raw !== "object" || Array.isArray(raw)) throw new Error(`options must be an object. ${choices}`);
  const unknown = Object.keys(raw).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new Error(`${oneLine(unknown, 40)} is not an option. ${choices}`);
  const options = Object.fromEntries(Object.entries(raw).filter(([, value]) => value !== null && value !== ""));
  const faults = schemaFaults(shape, options);
  if (faults) throw new Error(`${faults}.`);
  return options as Static<Shape>;
}
