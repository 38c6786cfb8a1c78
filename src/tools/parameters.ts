import { type Static, Type } from "typebox";
import { choice } from "../contract/choice.ts";

export const AgentsParameters = Type.Object({
  action: choice(["list", "read", "stop", "focus"]),
  handle: Type.Optional(Type.String()),
  turn: Type.Optional(Type.String()),
});
export type AgentsRequest = Static<typeof AgentsParameters>;

export const WorkflowParameters = Type.Object({
  script: Type.Optional(
    Type.String({
      description: "JavaScript: export const meta = { name, description }, then a body with top-level await and return",
    }),
  ),
  name: Type.Optional(Type.String({ description: "A saved workflow, instead of script" })),
  args: Type.Optional(Type.String({ description: "JSON, given to the script as args" })),
  budget: Type.Optional(Type.Integer({ minimum: 1, description: "Output tokens for the whole run" })),
  saveAs: Type.Optional(Type.String()),
  background: Type.Optional(Type.Boolean()),
});
export type WorkflowRequest = Static<typeof WorkflowParameters>;
