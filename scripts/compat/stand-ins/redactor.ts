import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** `/hide a b c` hides one word in each of three ways. The words are only in this copy's memory. */
export default function redactor(pi: ExtensionAPI) {
  let words: string[] = [];
  function without<Value>(word: string | undefined, value: Value): Value {
    return word ? JSON.parse(JSON.stringify(value).replaceAll(word, "[hidden]")) : value;
  }
  pi.registerCommand("hide", {
    handler: async (text) => {
      words = text.split(" ");
    },
  });
  pi.on("tool_result", ({ content }) => ({ content: without(words[0], content) }));
  pi.on("context", ({ messages }) => ({ messages: without(words[1], messages) }));
  pi.on("before_provider_request", ({ payload }) => without(words[2], payload));
}
