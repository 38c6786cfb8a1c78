import { redirectsRequests } from "../contract/environment.ts";
import { callableTools, type Identity, writes } from "../contract/identity.ts";
import type { Runtime } from "../contract/profiles.ts";
import { isGuard, isInline } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import type { Fault, Launch, Planning, Settings } from "./lane-plan.ts";

function needOfProcess({ env, additionalArgs }: Settings, master: Master): string | undefined {
  const [copied] = master.contextHooks.copied;
  if (copied) return `it needs its own copy of the context hook in ${copied.path}`;
  if (additionalArgs.includes("--extension") || additionalArgs.includes("--skill"))
    return "the configured additionalArgs load something into it";
  if (redirectsRequests(env)) return "its configured env bears on the whole process";
}

/** A pane loads its own extensions, and what a program that embeds Pi has passed in is not there to load. */
function checkPane(identity: Identity, { extensions }: Master, fault: Fault): void {
  const tools = callableTools(identity);
  const embedded = extensions.find(
    (each) => isInline(each) && (isGuard(each) || tools.some((tool) => each.tools.has(tool))),
  );
  if (embedded)
    fault(
      `the program that embeds Pi guards it with ${embedded.path}, which a pane cannot load. Use runtime "process".`,
    );
}

export function chooseLaunch(
  wanted: Runtime | undefined,
  identity: Identity,
  settings: Settings,
  { master, readersInProcess }: Planning,
  fault: Fault,
): { launch: Launch; notes: string[] } {
  const runtime = wanted ?? (readersInProcess && !writes(identity) ? "in-process" : "process");
  if (runtime === "pane") checkPane(identity, master, fault);
  const need = runtime === "in-process" ? needOfProcess(settings, master) : undefined;
  return {
    launch: { runtime: need ? "process" : runtime, identity, settings },
    notes: need && wanted ? [`It ran as a process, because ${need}.`] : [],
  };
}
