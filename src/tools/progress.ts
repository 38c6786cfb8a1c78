import { attempt } from "../processes/timing.ts";

const FRAME_MS = 200;
const FRAMES_PER_HEARTBEAT = 5;

/** Draws at most five times a second, and once a second when nothing changes, so that clocks move. */
export class Progress {
  #isChanged = false;
  #quietFrames = 0;

  readonly change = (): void => {
    this.#isChanged = true;
  };

  async during<Result>(work: Promise<Result>, draw: () => void): Promise<Result> {
    const timer = setInterval(() => {
      if (!this.#isChanged && ++this.#quietFrames < FRAMES_PER_HEARTBEAT) return;
      this.#isChanged = false;
      this.#quietFrames = 0;
      attempt(draw);
    }, FRAME_MS);
    try {
      draw();
      return await work;
    } finally {
      clearInterval(timer);
    }
  }
}
