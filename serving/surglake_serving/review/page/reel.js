// The frames between a surgery's samples. The server decodes them from the source, a second at a time.
import { getJson } from "./api.js";
import { pictureQuery } from "./reveal.js";

const [AHEAD, KEPT] = [2, 12];

const asBlob = (text) => new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);

/** Frame n is on screen from n / fps. Fires "failed" once the source has proved unplayable. */
export class Reel extends EventTarget {
  error = null;
  #key;
  #signal;
  #size;
  /** By their first frame: {frames, loading}, oldest first. */
  #pieces = new Map();
  #queue = Promise.resolve();
  #wanted = 0;

  constructor(key, { playback_fps, duration_s }, signal) {
    super();
    [this.#key, this.#signal, this.#size] = [key, signal, Math.ceil(playback_fps)];
    this.fps = playback_fps;
    this.last = Math.ceil(duration_s * playback_fps - 1e-6) - 1;
    addEventListener("reveal", () => this.forget(), { signal });
  }

  frameAt(time_s) {
    return Math.floor(time_s * this.fps + 1e-3);
  }

  /** To the microsecond, as the samples' times are. */
  timeOf(frame) {
    return Number((frame / this.fps).toFixed(6));
  }

  has(time_s) {
    return Boolean(this.#pieces.get(this.#first(time_s))?.frames);
  }

  /** Null for a frame that is hidden, and undefined if the playhead left before it was fetched. */
  async imageAt(time_s, readAhead) {
    const first = (this.#wanted = this.#first(time_s));
    const piece = this.#piece(first);
    for (let ahead = 1; readAhead && ahead <= AHEAD; ahead++)
      if (first + ahead * this.#size <= this.last) this.#piece(first + ahead * this.#size);
    await piece.loading;
    if (!piece.frames?.length) return piece.frames && null;
    const text = piece.frames[Math.min(this.frameAt(time_s) - first, piece.frames.length - 1)];
    return text && createImageBitmap(asBlob(text));
  }

  /** For when the same frames would now look different, or the source may be back. */
  forget() {
    [this.#pieces, this.error] = [new Map(), null];
  }

  #first(time_s) {
    return this.frameAt(time_s) - (this.frameAt(time_s) % this.#size);
  }

  /** Pieces are fetched in turn, so that one decoder serves them all. */
  #piece(first) {
    const pieces = this.#pieces;
    if (pieces.has(first)) return pieces.get(first);
    const piece = {};
    piece.loading = this.#queue = this.#queue.then(async () => {
      const isNear = first >= this.#wanted && first <= this.#wanted + AHEAD * this.#size;
      if (!isNear || this.error) return void pieces.delete(first);
      try {
        piece.frames = await getJson("review/api/playback", { ...this.#key, first, ...pictureQuery() }, { signal: this.#signal });
      } catch (error) {
        pieces.delete(first);
        // Reading ahead into trouble is no reason to stop yet.
        if (this.#signal.aborted || first !== this.#wanted) return;
        this.error = error;
        this.dispatchEvent(new Event("failed"));
      }
    });
    pieces.set(first, piece);
    if (pieces.size > KEPT) pieces.delete(pieces.keys().next().value);
    return piece;
  }
}
