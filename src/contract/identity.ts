import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { PROFILE_NAMES, THINKING_LEVELS } from "./profiles.ts";

/** Ties a fork to the master request that it repeats. */
const Pin = Type.Object({
  /** How many messages of the child's session are inherited. */
  messages: Type.Number(),
  tokens: Type.Number(),
  masterSessionId: Type.String(),
  cacheKey: Type.Optional(Type.String()),
  /** Of the master's final payload; absent when its shape cannot be compared. */
  digest: Type.Optional(Type.Object({ items: Type.Number(), sha256: Type.String() })),
});
export type Pin = Static<typeof Pin>;

/** A tool that runs read-only commands with no shell behind it. */
const Search = Type.Object({
  tool: choice(["bash", "git"]),
  programs: Type.Array(choice(["rg", "grep", "find", "ls", "git"])),
});
export type Search = Static<typeof Search>;

/** Who a child is. It is fixed at the first turn and holds for the lineage's whole life. */
export const Identity = Type.Object({
  profile: choice(PROFILE_NAMES),
  /** `provider/id` */
  model: Type.String(),
  thinking: choice(THINKING_LEVELS),
  tools: Type.Array(Type.String()),
  search: Type.Optional(Search),
  systemPrompt: Type.Optional(Type.String()),
  env: Type.Record(Type.String(), Type.String()),
  additionalArgs: Type.Array(Type.String()),
  pin: Type.Optional(Pin),
});
export type Identity = Static<typeof Identity>;

export const ChildSession = Type.Object({ id: Type.String(), file: Type.String() });
export type ChildSession = Static<typeof ChildSession>;

/** Every tool that the child may call, the shell-free one included. */
export const callableTools = ({ tools, search }: Pick<Identity, "tools" | "search">): string[] =>
  search ? [...tools, search.tool] : [...tools];

export function splitModel(model: string): { provider: string; id: string } {
  const slash = model.indexOf("/");
  return { provider: model.slice(0, slash), id: model.slice(slash + 1) };
}

export const modelName = ({ provider, id }: { provider: string; id: string }): string => `${provider}/${id}`;
