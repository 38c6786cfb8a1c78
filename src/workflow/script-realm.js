import { createContext, runInContext } from "node:vm";

/** Each of these offers a clock, a timer or a view of the garbage collector. */
const REMOVED = ["Atomics", "SharedArrayBuffer", "WebAssembly", "WeakRef", "FinalizationRegistry", "Temporal"];

/** @param {string} what @returns {() => never} */
const refusal = (what) => () => {
  throw new Error(`${what} is not available: a workflow has no clock or randomness. Pass such values in args.`);
};

/** A fresh global object with JavaScript's own built-ins, less the clock and randomness. @returns {Realm} */
export function createRealm() {
  const context = createContext({}, { codeGeneration: { strings: false, wasm: false } });
  /** @type {typeof globalThis} */
  const global = runInContext("globalThis", context);
  for (const name of REMOVED) Reflect.deleteProperty(global, name);
  // It formats the present moment when given no date.
  Reflect.deleteProperty(global.Intl, "DateTimeFormat");
  global.Math.random = refusal("Math.random()");
  global.Date.now = refusal("Date.now()");
  global.Date = new Proxy(global.Date, {
    apply: refusal("Date()"),
    construct: (date, values, subclass) =>
      values.length > 0 ? Reflect.construct(date, values, subclass) : refusal("new Date()")(),
  });
  global.Date.prototype.constructor = global.Date;
  return { context, global };
}

/** @typedef {{ context: import("node:vm").Context, global: typeof globalThis }} Realm */
