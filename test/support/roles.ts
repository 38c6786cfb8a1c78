import { join } from "node:path";
import type { World } from "./world.ts";

export const roleFile = (name: string, keys = "", body = `You are the ${name}.`): string =>
  `---\ndescription: The ${name} role\n${keys}\n---\n${body}\n`;

/** Writes one of the person's own role files, and gives its path. */
export function addRole({ sandbox }: World, name: string, keys?: string, body?: string): string {
  return sandbox.write(join(sandbox.agentDir, "agents", `${name}.md`), roleFile(name, keys, body));
}

/** Replaces the global pi-dede.json, and gives its path. */
export function configure({ sandbox }: World, config: object | string): string {
  const text = typeof config === "string" ? config : JSON.stringify(config);
  return sandbox.write(join(sandbox.agentDir, "pi-dede.json"), text);
}

/** As the master's latest request had it, on Anthropic's API. */
export function delegateDescription(world: World): string {
  const { tools } = world.masterRequests().at(-1).body;
  return tools.find(({ name }) => name === "dede_delegate").description;
}
