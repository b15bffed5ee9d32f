// Where in the surgery we are. Fires "move" when the sample changes, and "playing" on play and pause.

export class Playhead extends EventTarget {
  index = 0;
  speed = 4;
  #animation = null;

  constructor(times_s, signal) {
    super();
    this.times_s = times_s;
    signal.addEventListener("abort", () => this.pause());
  }

  get time_s() {
    return this.times_s[this.index];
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
    const bounded = Math.max(0, Math.min(this.times_s.length - 1, index));
    if (bounded === this.index) return;
    this.index = bounded;
    this.dispatchEvent(new Event("move"));
  }

  /** Pause, and go to a sample. */
  step(index) {
    this.pause();
    this.goTo(index);
  }

  /** Step to the next (1) or previous (-1) of `marks_s`, if there is one. */
  jump(marks_s, direction) {
    const indexes = marks_s.map((time_s) => this.indexFrom(time_s)).sort((a, b) => direction * (a - b));
    this.step(indexes.find((index) => direction * (index - this.index) > 0) ?? this.index);
  }

  toggle() {
    if (this.playing) return this.pause();
    const last = this.times_s.length - 1;
    if (this.index === last) this.goTo(0);
    let [time_s, before_ms] = [this.time_s, performance.now()];
    const advance = () => {
      const now_ms = performance.now();
      time_s += (this.speed * (now_ms - before_ms)) / 1000;
      before_ms = now_ms;
      this.#animation = requestAnimationFrame(advance);
      this.goTo(this.indexAt(time_s));
      if (this.index === last) this.pause();
    };
    advance();
    this.dispatchEvent(new Event("playing"));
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
