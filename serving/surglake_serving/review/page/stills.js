// A small stored frame that leads to its moment, with boxes drawn over it.
import { h, percent } from "../charts/dom.js";
import { getImage } from "./api.js";
import { paint } from "./viewer.js";

/** `boxes` are [left, top, right, bottom], as shares of the frame. `action` is an `href` or an `onclick`. */
export function still(frame, caption, action, signal, boxes = []) {
  const canvas = h("canvas", { width: 16, height: 9 });
  const draw = () =>
    getImage("review/api/frame", frame, { signal }).then(
      (image) => image && paint(canvas, image),
      (error) => canvas.setAttribute("title", error.message),
    );
  addEventListener("reveal", draw, { signal });
  draw();
  const marks = boxes.map(([left, top, right, bottom]) =>
    h("i", { style: { inset: [top, 1 - right, 1 - bottom, left].map((share) => percent(share, 2)).join(" ") } }),
  );
  return h(action.href ? "a" : "button", { class: "still", ...action }, h("div", {}, canvas, marks), caption);
}
