import { readFileSync } from "node:fs";
import { findPackageJSON } from "node:module";
import type { Extension } from "@earendil-works/pi-coding-agent";
import { callableTools } from "../contract/identity.ts";
import { isBuiltinTool } from "../host/agent-session.ts";
import { handles, isInline, otherExtensions } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import type { Fault, Launch } from "./lane-plan.ts";

/** Pi evaluates afresh only what it transpiles. Node keeps one copy of a native module for the whole process. */
function canLoadAgain(extension: Extension): boolean {
  const path = extension.resolvedPath;
  if (isInline(extension) || /\.[cm]js$/.test(path)) return false;
  if (!path.endsWith(".js")) return true;
  const manifest = findPackageJSON(path);
  const isNative = manifest?.endsWith("package.json") && JSON.parse(readFileSync(manifest, "utf8")).type === "module";
  return !isNative && /^\s*export\s/m.test(readFileSync(path, "utf8"));
}

/** Refuses a lane that its runtime could not guard as the master is guarded, or could not honour. */
export function checkRuntime({ runtime, identity }: Launch, master: Master, fault: Fault): void {
  const tools = callableTools(identity);
  const replacesTool = (extension: Extension): boolean => tools.some((tool) => extension.tools.has(tool));
  const others = otherExtensions(master);
  const embedded = others.find((each) => isInline(each) && (handles(each, "tool_call") || replacesTool(each)));
  if (embedded && tools.length > 0)
    fault(
      `the program that embeds Pi guards tools with ${embedded.path}, which a child cannot load. Use toolPreset "none".`,
    );
  if (runtime !== "in-process") return;

  const refuse = (why: string): undefined => fault(`runtime "in-process" ${why}. Use runtime "process".`);
  if (Object.keys(identity.env).length > 0) refuse("cannot set env");
  if (identity.additionalArgs.length > 0) refuse("cannot apply the configured additionalArgs");
  if (identity.tools.includes("bash") && !isBuiltinTool(master.session, "bash"))
    refuse("cannot mark or stop the commands of a bash that an extension has replaced");
  const shared = others.find((each) => (each.handlers.size > 0 || replacesTool(each)) && !canLoadAgain(each));
  if (shared) refuse(`would share the state of the extension ${shared.path} with the master`);
}
