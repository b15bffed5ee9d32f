// The aligned ribbons under the picture: scrubbing, zooming, and the handles that drag a boundary.
import { h, show } from "../charts/dom.js";
import { along, confidenceCurve, lane, ribbon, timeAxis } from "../charts/ribbons.js";
import { modelBadges } from "./datasets.js";
import { noteOften } from "./navigation.js";
import { toolLanes } from "./tools.js";
import { fineClock } from "./transport.js";

const FIRST_MODELS = 4;

export const stretchMarks = (stretches, duration_s) =>
  h(
    "div",
    { class: "disagreements" },
    stretches.map(([start_s, end_s]) =>
      h("i", { style: { left: along(start_s, duration_s), width: along(end_s - start_s, duration_s) } }),
    ),
  );

/**
 * `view` is the surgery view's state; `onDrag(index)` starts a drag and returns what to call with each time.
 * `lanes` go between the labels and the models.
 */
export function createTracks(view, { onFocus, onDrag, lanes }) {
  const { surgery, playhead } = view;
  const { duration_s } = surgery;
  const [labelLane, modelLanes, disagreementLane] = [h("div"), h("div"), h("div")];
  const needle = h("div", { class: "needle" });
  const span = h("div", { class: "span" }, needle);
  const sheet = h("div", { class: "sheet" }, labelLane, lanes, modelLanes, span);
  const element = h("div", { class: "track-window" }, sheet);
  let [zoom, allModels, follow] = [1, false, null];

  function timeAt({ clientX }) {
    const { left, width } = span.getBoundingClientRect();
    return Math.max(0, Math.min(1, (clientX - left) / width)) * duration_s;
  }

  sheet.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.target.closest(".lane-name")) return;
    const boundary = event.target.dataset.boundary;
    const drag = boundary && onDrag(Number(boundary));
    follow = (time_s) => {
      playhead.step(playhead.indexAt(time_s));
      if (drag) drag(time_s >= duration_s ? duration_s : playhead.time_s);
    };
    sheet.setPointerCapture(event.pointerId);
    if (!drag) follow(timeAt(event));
  });
  sheet.addEventListener("pointermove", (event) => follow?.(timeAt(event)));
  sheet.addEventListener("lostpointercapture", () => (follow = null));

  function placeNeedle() {
    needle.style.left = along(playhead.time_s, duration_s);
    if (follow || zoom === 1) return;
    const x = needle.offsetLeft - element.scrollLeft;
    const visible = element.clientWidth - span.offsetLeft;
    if (x < 0 || x > visible) element.scrollLeft = needle.offsetLeft - visible / 2;
  }

  function drawLabels() {
    const labelled = (view.draft ?? surgery.labels.segments).filter(([, , phase]) => phase !== null);
    const handles = view.draft?.map(
      ([start_s], index) =>
        index > 0 &&
        h("div", {
          class: "handle",
          "data-boundary": index,
          title: fineClock(start_s),
          style: { left: along(start_s, duration_s) },
        }),
    );
    const track = h(
      "div",
      { class: view.draft ? "labels editing" : "labels" },
      ribbon(labelled, duration_s, view.colourOf),
      handles,
    );
    const name = view.isBlind ? "Your labels" : labelled.length || view.draft ? "Labels" : "No labels";
    show(labelLane, lane(h("span", {}, name), track));
  }

  function drawModels() {
    const shown = surgery.models.filter(
      (model, index) => allModels || index < FIRST_MODELS || model === view.model,
    );
    const name = (model) => [
      h(
        "button",
        {
          class: "plain",
          title: model.name,
          "aria-pressed": String(model === view.model),
          onclick: () => onFocus(model),
        },
        model.name,
      ),
      modelBadges(model),
    ];
    const showAll = () => ((allModels = true), drawModels());
    const hidden = surgery.models.length - shown.length;
    show(
      modelLanes,
      shown.map((model) =>
        lane(name(model), ribbon(model.segments, duration_s, view.colourOf, { footage: model.footage })),
      ),
      disagreementLane,
      view.model &&
        lane(
          h("small", {}, "Confidence"),
          confidenceCurve(view.model.times_s, view.model.confidences, duration_s),
        ),
      toolLanes(surgery.tools, view.model?.tools, duration_s),
      lane(
        hidden > 0 && h("button", { class: "plain", onclick: showAll }, `${hidden} more…`),
        timeAxis(duration_s, 10 * zoom),
      ),
    );
  }

  function drawDisagreements({ against, stretches, error }) {
    const name = `${stretches.length ? "Differs from" : "Agrees with"} ${against}`;
    show(
      disagreementLane,
      error && lane(h("small", {}, "Disagreements"), h("small", { class: "problem" }, error.message)),
      against &&
        lane(h("span", { class: "note", title: name }, name), stretchMarks(stretches, duration_s)),
    );
  }

  function zoomBy(factor) {
    zoom = Math.max(1, Math.min(64, zoom * factor));
    noteOften({ zoom: zoom > 1 ? zoom : null });
    sheet.style.width = `${100 * zoom}%`;
    drawModels();
    element.scrollLeft = needle.offsetLeft - (element.clientWidth - span.offsetLeft) / 2;
  }

  playhead.addEventListener("move", placeNeedle);
  drawLabels();
  drawModels();
  placeNeedle();
  return { element, drawLabels, drawModels, drawDisagreements, zoomBy };
}
