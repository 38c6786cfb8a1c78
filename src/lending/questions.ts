import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as pause } from "node:timers/promises";
import {
  ExtensionEditorComponent,
  type ExtensionUIContext,
  type ExtensionUIDialogOptions,
} from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import { QUESTION_SECONDS } from "../contract/limits.ts";
import type { Master } from "../host/master.ts";
import { attempt, unlessAborted } from "../processes/timing.ts";
import { oneLine } from "../text/plain.ts";

/** One thing that the master's extensions are doing for a child. */
export interface Errand {
  lane: string;
  /** What the child wants, for a dialog that has no title. */
  subject: string;
  signal: AbortSignal;
  /** The lane waits for the person until the returned function is called. */
  onAsk(question: string): () => void;
  /** Its latest question, if nobody answered that. */
  unanswered?: string | undefined;
  isOver?: boolean;
}

type Dialogs = Pick<ExtensionUIContext, "select" | "confirm" | "input" | "editor" | "custom">;

const WIDGET = "dede-question";
/** A dialog takes the keyboard, so the next key of a draft could answer it. */
const TYPING_PAUSE_MS = 1500;

/** Puts the dialogs that the master's extensions open for a child to the person: named, one at a time, and not for ever. */
export class Questions {
  readonly #master: Master;
  readonly #ui: ExtensionUIContext;
  /** A guard may use a context that it kept from earlier, so the errand goes with the call and not with the context. */
  readonly #errands = new AsyncLocalStorage<Errand | undefined>();
  readonly #queue = new PQueue({ concurrency: 1 });
  /** Dialogs that are not for a child. A question that opened over one would get the key that was meant for it. */
  readonly #otherDialogs = new PQueue();

  constructor(master: Master) {
    const ui = master.runner.getUIContext();
    const { select, confirm, input, editor, custom } = ui;
    this.#master = master;
    this.#ui = ui;
    Object.assign(ui, this.#dialogsOver({ select, confirm, input, editor, custom }));
    master.ended.addEventListener("abort", () => Object.assign(ui, { select, confirm, input, editor, custom }));
  }

  during<Result>(errand: Errand, work: () => Promise<Result>): Promise<Result> {
    return this.#errands.run(errand, work).finally(() => {
      errand.isOver = true;
    });
  }

  #dialogsOver(own: Dialogs): Dialogs {
    const until = (signal: AbortSignal | undefined, options?: ExtensionUIDialogOptions): ExtensionUIDialogOptions => {
      const signals = [signal, options?.signal].filter((each) => each !== undefined);
      return { ...options, ...(signals.length > 0 && { signal: AbortSignal.any(signals) }) };
    };
    const withdrawable: <Result>(
      signal: AbortSignal | undefined,
      ...args: Parameters<typeof own.custom<Result>>
    ) => Promise<Result> = (signal, factory, options) =>
      own.custom((tui, theme, keys, done) => {
        signal?.addEventListener("abort", () => done(undefined as never));
        return factory(tui, theme, keys, done);
      }, options);
    return {
      select: (title, choices, options) =>
        this.#ask(title, (named, signal) => own.select(named, choices, until(signal, options))),
      input: (title, hint, options) =>
        this.#ask(title, (named, signal) => own.input(named, hint, until(signal, options))),
      confirm: async (title, message, options) =>
        (await this.#ask(title, (named, signal) => own.confirm(named, message, until(signal, options)), message)) ??
        false,
      // Pi's own editor dialog cannot be closed from outside.
      editor: (title, text) =>
        this.#ask(title, (named, signal) =>
          signal && this.#master.ctx.mode === "tui"
            ? withdrawable<string | undefined>(
                signal,
                (tui, _, keys, done) =>
                  new ExtensionEditorComponent(tui, keys, named, text, done, () => done(undefined)),
              )
            : own.editor(named, text),
        ),
      // An overlay of an extension's own may stay up for good.
      custom: (factory, options) =>
        options?.overlay && !this.#errands.getStore()
          ? own.custom(factory, options)
          : (this.#ask(undefined, (_, signal) => withdrawable(signal, factory, options)) as never),
    };
  }

  /** Without a title, the dialog is an extension's own component, which only a terminal can show. */
  async #ask<Answer>(
    title: string | undefined,
    show: (title: string, signal?: AbortSignal) => Promise<Answer>,
    message = "",
  ): Promise<Answer | undefined> {
    const errand = this.#errands.getStore();
    if (!errand || errand.isOver) return this.#otherDialogs.add(() => show(title ?? ""));
    const { hasUI, mode } = this.#master.ctx;
    const question = oneLine([title ?? errand.subject, message].filter(Boolean).join(": "));
    errand.unanswered = question;
    if (!hasUI || (title === undefined && mode !== "tui")) return undefined;
    const stopWaiting = errand.onAsk(question);
    try {
      const shown = (): Promise<Answer> => this.#show(errand, title, show);
      const answer = await this.#queue.add(() => this.#errands.run(undefined, shown), { signal: errand.signal });
      errand.unanswered = undefined;
      return answer;
    } catch {
      return undefined;
    } finally {
      stopWaiting();
    }
  }

  async #show<Answer>(
    errand: Errand,
    title: string | undefined,
    show: (title: string, signal: AbortSignal) => Promise<Answer>,
  ): Promise<Answer> {
    const withdrawn = new AbortController();
    const withdraw = (): void => withdrawn.abort();
    const timer = setTimeout(withdraw, QUESTION_SECONDS * 1000);
    const { signal } = withdrawn;
    errand.signal.addEventListener("abort", withdraw);
    try {
      if (errand.signal.aborted) withdraw();
      await unlessAborted(signal, this.#otherDialogs.onIdle());
      await this.#typingPause(signal);
      if (title === undefined) this.#ui.setWidget(WIDGET, [`Lane ${errand.lane} asks about: ${errand.subject}`]);
      const answer = await unlessAborted(signal, show(`Lane ${errand.lane}: ${title}`, signal));
      signal.throwIfAborted();
      return answer;
    } finally {
      clearTimeout(timer);
      errand.signal.removeEventListener("abort", withdraw);
      if (title === undefined) attempt(() => this.#ui.setWidget(WIDGET, undefined));
    }
  }

  async #typingPause(signal: AbortSignal): Promise<void> {
    let draft = "";
    while (draft !== this.#ui.getEditorText()) {
      draft = this.#ui.getEditorText();
      await pause(TYPING_PAUSE_MS, undefined, { signal });
    }
    signal.throwIfAborted();
  }
}
