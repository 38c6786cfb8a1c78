import type { FullReply, Reply, Script } from "../../scripts/harness/model.ts";
import { goalOf } from "./world.ts";

type Step = Reply | Script;

/** A model for children: each goal has its replies, one for each tool result so far. Other goals are echoed. */
export function byGoal(plans: Record<string, Step | Step[]>): Script {
  return (request) => {
    const steps = [plans[goalOf(request)] ?? `Answer to: ${goalOf(request)}`].flat();
    const step = steps[Math.min(request.toolResults.length, steps.length - 1)];
    return typeof step === "function" ? step(request) : step;
  };
}

export const use = (name: string, args: object, text?: string): FullReply => ({ text, calls: [{ name, args }] });

/** Answers with what the child's tools returned. */
export const echoTools: Script = ({ toolResults }) => toolResults.map(({ text }) => text).join("\n---\n");

/** A reply that is held until `open` is called. `reached` resolves once the child has asked for it. */
export function gate(reply: Reply = "Done.") {
  const reached = Promise.withResolvers<void>();
  const opened = Promise.withResolvers<void>();
  const step: Script = () => {
    reached.resolve();
    return opened.promise.then(() => reply);
  };
  return { step, reached: reached.promise, open: opened.resolve };
}
