import { type Static, Type } from "typebox";
import { choice } from "./choice.ts";
import { isWritingTool, THINKING_LEVELS } from "./profiles.ts";

/** Where a fork's inherited messages are in the session's conversation store. */
const StoredPrefix = Type.Object({
  /** The first byte and the length of each run of lines. */
  ranges: Type.Array(Type.Tuple([Type.Integer({ minimum: 0 }), Type.Integer({ minimum: 0 })])),
  sha256: Type.String(),
  /** The filler turn that follows them. */
  handover: Type.Object({}),
});
export type StoredPrefix = Static<typeof StoredPrefix>;

/** Ties a fork to the master request that it began with. */
const Pin = Type.Object({
  /** How many messages are inherited, with the filler turn. */
  messages: Type.Number(),
  tokens: Type.Number(),
  masterSessionId: Type.String(),
  /** Absent when the messages are in the child's own session file, or could not be stored. */
  stored: Type.Optional(StoredPrefix),
  /** The child has the master's history, but its own prompt and tools, so it cannot use the master's cache. */
  isLoose: Type.Optional(Type.Boolean()),
});
export type Pin = Static<typeof Pin>;

/** A tool that runs read-only commands with no shell behind it. */
const Search = Type.Object({
  tool: choice(["bash", "git"]),
  programs: Type.Array(choice(["rg", "grep", "find", "ls", "git"])),
});
export type Search = Static<typeof Search>;

/** Who a child is. It is fixed at the first turn, and is stored, so it holds nothing that was configured. */
export const Identity = Type.Object({
  profile: Type.String(),
  /** The profile's instructions as they were then. Without it, they are the built-in profile's. */
  role: Type.Optional(Type.String()),
  /** `provider/id` */
  model: Type.String(),
  thinking: choice(THINKING_LEVELS),
  tools: Type.Array(Type.String()),
  /** The granted tools that mark themselves as destructive. */
  destructive: Type.Optional(Type.Array(Type.String())),
  search: Type.Optional(Search),
  systemPrompt: Type.Optional(Type.String()),
  /** The lane's own variables. */
  env: Type.Record(Type.String(), Type.String()),
  worktree: Type.Optional(Type.Boolean()),
  pin: Type.Optional(Pin),
  /** The session id under which the provider has cached the start of this conversation, if that is another's. */
  routeId: Type.Optional(Type.String()),
});
export type Identity = Static<typeof Identity>;

export const ChildSession = Type.Object({ id: Type.String(), file: Type.String() });
export type ChildSession = Static<typeof ChildSession>;

/** Every tool that the child may call, the shell-free one included. */
export const callableTools = ({ tools, search }: Pick<Identity, "tools" | "search">): string[] =>
  search ? [...tools, search.tool] : [...tools];

export const writingTools = ({ tools, destructive = [] }: Pick<Identity, "tools" | "destructive">): string[] => [
  ...tools.filter(isWritingTool),
  ...destructive,
];

export const writes = (identity: Pick<Identity, "tools" | "destructive">): boolean => writingTools(identity).length > 0;

/** Such a child needs the writer lease for the whole of its turn. */
export const sharesTree = (identity: Identity): boolean => writes(identity) && !identity.worktree;

export function splitModel(model: string): { provider: string; id: string } {
  const slash = model.indexOf("/");
  return { provider: model.slice(0, slash), id: model.slice(slash + 1) };
}

export const modelName = ({ provider, id }: { provider: string; id: string }): string => `${provider}/${id}`;
