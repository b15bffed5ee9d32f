// The frames that wait for an answer. The next few are fetched ahead, so that none is waited for.
import { getImage, getJson } from "./api.js";

const [BATCH, REFILL_AT, AHEAD, MOST_SKIPPED] = [50, 12, 3, 5000];

/** An item is {video, time_s, reason}. `what` is the server's kind of suggestion, and `guessAt` its kind of guess. */
export class Queue {
  #upcoming;
  /** What has been answered or skipped, in order. */
  past = [];
  #refilling = null;
  #isDry = false;
  #options;

  constructor({ first = [], ...options }) {
    [this.#upcoming, this.#options] = [first, options];
  }

  /** The item to ask about with its `frame`, `image` and `guess`, or null if there is none left. */
  async current() {
    if (!this.#upcoming.length) await this.#refill();
    const [item] = this.#upcoming;
    if (!item) return null;
    const loading = item.loading ?? this.#load(item);
    // A picture can be drawn only once.
    item.loading = null;
    const loaded = await loading.catch(() => this.#load(item));
    for (const next of this.#upcoming.slice(1, 1 + AHEAD)) (next.loading ??= this.#load(next)).catch(() => {});
    if (this.#upcoming.length < REFILL_AT) this.#refill().catch(() => {});
    return { item, ...loaded };
  }

  get hasItem() {
    return this.#upcoming.length > 0;
  }

  /** `answer` is null for a frame that is skipped. */
  advance(answer) {
    this.past.push(Object.assign(this.#upcoming.shift(), { answer }));
  }

  /** Returns the item that is current again. */
  back() {
    const item = this.past.pop();
    if (item) this.#upcoming.unshift(item);
    return item;
  }

  forgetPictures() {
    for (const item of this.#upcoming) item.loading = null;
  }

  async #load({ video, time_s }) {
    const { dataset, guessAt, signal } = this.#options;
    const frame = await getJson("review/api/moment", { dataset, video, time_s }, { signal });
    const asking = { dataset, video, time_s: frame.time_s, what: guessAt };
    // A guess would sway the labels that the model is scored on. And work can go on without one.
    const guessing =
      frame.split !== "test" && getJson("review/api/guess", asking, { signal }).catch((error) => ({ error }));
    const picture = { dataset, video, frame_index: frame.frame_index };
    const image = await getImage("review/api/frame", picture, { signal });
    return { frame, image, guess: (await guessing) || null };
  }

  #refill() {
    const { dataset, what, signal } = this.#options;
    const ask = async () => {
      if (this.#isDry) return;
      const json = [...this.past, ...this.#upcoming].slice(-MOST_SKIPPED).map(({ video, time_s }) => [video, time_s]);
      const options = { method: "POST", json, signal };
      const found = await getJson("review/api/suggestions", { dataset, what, count: BATCH }, options);
      this.#isDry = !found.length;
      this.#upcoming.push(...found);
    };
    return (this.#refilling ??= ask().finally(() => (this.#refilling = null)));
  }
}
