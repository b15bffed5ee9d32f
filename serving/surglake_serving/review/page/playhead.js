// Where in the surgery we are. Fires "move" when that changes, and "playing" on play and pause.

/** Faster than this, the samples alone are played. */
const SMOOTH_SPEED = 1;

export class Playhead extends EventTarget {
  /** The latest sample, and the time of the source's frame if the playhead is on one of those. */
  index = 0;
  exact_s = null;
  speed = 4;
  /** Masks and graphs exist only for samples. */
  keepsToSamples = false;
  #animation = null;
  #reel;

  /** `reel` has the frames between the samples, if there are any. */
  constructor(times_s, reel, signal) {
    super();
    [this.times_s, this.#reel] = [times_s, reel];
    signal.addEventListener("abort", () => this.pause());
    reel?.addEventListener("failed", () => this.goTo(this.index));
  }

  get time_s() {
    return this.exact_s ?? this.times_s[this.index];
  }

  get hasFrames() {
    return Boolean(this.#reel && !this.#reel.error);
  }

  get playing() {
    return this.#animation !== null;
  }

  /** The sample on screen at `time_s`. */
  indexAt(time_s) {
    return lastAtOrBefore(this.times_s, time_s);
  }

  /** The first sample that a boundary at `time_s` affects. */
  indexFrom(time_s) {
    const index = this.indexAt(time_s);
    return this.times_s[index] < time_s - 1e-6 ? index + 1 : index;
  }

  goTo(index) {
    this.#move(Math.max(0, Math.min(this.times_s.length - 1, index)), null);
  }

  /** Go to the source's frame at `time_s`, unless that is a sample's time or there are only samples. */
  seek(time_s) {
    const index = this.indexAt(time_s);
    if (!this.hasFrames || this.indexFrom(time_s) === index) this.goTo(index);
    else this.#toFrame(this.#reel.frameAt(time_s));
  }

  /** Pause, and go to a sample. */
  step(index) {
    this.pause();
    this.goTo(index);
  }

  stepSamples(steps) {
    this.step((steps < 0 ? this.indexFrom(this.time_s) : this.index) + steps);
  }

  stepFrames(steps) {
    if (!this.hasFrames) return;
    this.pause();
    this.#toFrame(this.#reel.frameAt(this.time_s) + steps);
  }

  /** Step to the next (1) or previous (-1) of `marks_s`, if there is one. */
  jump(marks_s, direction) {
    const indexes = marks_s.map((time_s) => this.indexFrom(time_s)).sort((a, b) => direction * (a - b));
    const from = direction < 0 ? this.indexFrom(this.time_s) : this.index;
    const found = indexes.find((index) => direction * (index - from) > 0);
    if (found === undefined) this.pause();
    else this.step(found);
  }

  toggle() {
    if (this.playing) return this.pause();
    if (this.#isAtEnd) this.goTo(0);
    let [time_s, before_ms] = [this.time_s, performance.now()];
    const advance = () => {
      const now_ms = performance.now();
      // The clock waits for the source's frames, as a player's does.
      if (!this.#isSmooth || this.#reel.has(time_s)) time_s += (this.speed * (now_ms - before_ms)) / 1000;
      before_ms = now_ms;
      this.#animation = requestAnimationFrame(advance);
      if (this.#isSmooth) this.#toFrame(this.#reel.frameAt(time_s));
      else this.goTo(this.indexAt(time_s));
      if (this.#isAtEnd) this.pause();
    };
    advance();
    this.dispatchEvent(new Event("playing"));
  }

  get #isSmooth() {
    return this.hasFrames && this.speed <= SMOOTH_SPEED && !this.keepsToSamples;
  }

  get #isAtEnd() {
    if (this.#isSmooth) return this.#reel.frameAt(this.time_s) >= this.#reel.last;
    return this.index === this.times_s.length - 1;
  }

  #toFrame(frame) {
    const time_s = this.#reel.timeOf(Math.max(0, Math.min(this.#reel.last, frame)));
    this.#move(this.indexAt(time_s), time_s);
  }

  #move(index, exact_s) {
    if (index === this.index && exact_s === this.exact_s) return;
    [this.index, this.exact_s] = [index, exact_s];
    this.dispatchEvent(new Event("move"));
  }

  pause() {
    if (!this.playing) return;
    cancelAnimationFrame(this.#animation);
    this.#animation = null;
    this.dispatchEvent(new Event("playing"));
  }
}

export function lastAtOrBefore(times_s, time_s) {
  let [low, high] = [0, times_s.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (times_s[middle] <= time_s + 1e-6) low = middle;
    else high = middle - 1;
  }
  return low;
}
