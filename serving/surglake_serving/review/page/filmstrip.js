// Small pictures along the time axis, by which to find one's way in a surgery that has no labels yet.
import { h } from "../charts/dom.js";
import { lane } from "../charts/ribbons.js";
import { getImage } from "./api.js";
import { paint } from "./viewer.js";

const PICTURES = 14;

export function filmstrip({ surgery, playhead, key }, signal) {
  const canvases = Array.from({ length: PICTURES }, () => h("canvas"));
  const draw = () =>
    canvases.forEach((canvas, place) => {
      const frame_index = surgery.frame_indexes[playhead.indexAt(((place + 0.5) / PICTURES) * surgery.duration_s)];
      paint(canvas, null);
      // The large picture says why, if frames cannot be had.
      getImage("review/api/frame", { ...key, frame_index }, { signal, priority: "low" }).then(
        (image) => paint(canvas, image),
        () => {},
      );
    });
  draw();
  addEventListener("reveal", draw, { signal });
  return lane("", h("div", { class: "filmstrip" }, canvases));
}
