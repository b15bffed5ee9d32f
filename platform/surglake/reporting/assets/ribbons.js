// Phases along time. A segment is [start_s, end_s, phase, origin?].
import { clock, h, percent, svg } from "./dom.js";

const UNKNOWN_COLOUR = "#9aa5b1";

/** From [{name, colour}] to a function of the name. */
export function colouring(phases) {
  const colours = new Map(phases.map(({ name, colour }) => [name, colour]));
  return (name) => colours.get(name) ?? UNKNOWN_COLOUR;
}

/** Black or white, whichever reads better on this background. */
export function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.19 ? "#0b1117" : "#ffffff";
}

export const along = (time_s, duration_s) => `${(100 * time_s) / duration_s}%`;

export const segmentAt = (segments, time_s) =>
  segments.find(([start_s, end_s]) => start_s <= time_s + 1e-6 && time_s + 1e-6 < end_s);

export const phaseChip = (name, colourOf) =>
  h("span", { class: "phase" }, h("i", { style: { background: colourOf(name) } }), h("span", {}, name));

/** It also names the kinds of footage that occur in these segments. */
export const legend = (phases, footage = []) =>
  h(
    "div",
    { class: "legend" },
    phases.map(({ name, colour }) => phaseChip(name, () => colour)),
    Object.keys(FOOTAGE_NAMES).map((kind) => footage.some((mark) => mark[2] === kind) && footageChip(kind)),
  );

const FOOTAGE_NAMES = { unfamiliar: "Unfamiliar surgery", out_of_body: "Out of body", no_signal: "No signal" };

/** Nothing for plain surgery, or from a model that does not judge footage. */
export const footageChip = (kind, detail = "") =>
  kind in FOOTAGE_NAMES &&
  h(
    "span",
    { class: "phase footage-chip" },
    h("i", { class: `footage ${kind}` }),
    h("span", {}, `${FOOTAGE_NAMES[kind]} ${detail}`.trim()),
  );

/** `footage` holds segments too: the stretches that are not plain surgery, which are marked over the phases. */
export function ribbon(segments, duration_s, colourOf, { thin = false, footage = [] } = {}) {
  const marks = footage.map(([start_s, end_s, kind]) =>
    h("div", {
      class: `footage ${kind}`,
      title: `${FOOTAGE_NAMES[kind]}  ${clock(start_s)}–${clock(end_s)}`,
      style: { left: along(start_s, duration_s), width: along(end_s - start_s, duration_s) },
    }),
  );
  const pieces = segments.map(([start_s, end_s, phase, origin]) =>
    h(
      "div",
      {
        class: origin === "model" ? "piece model-made" : "piece",
        title: `${phase}  ${clock(start_s)}–${clock(end_s)}${origin === "model" ? " (model-made)" : ""}`,
        style: {
          left: along(start_s, duration_s),
          width: along(end_s - start_s, duration_s),
          "background-color": colourOf(phase),
          color: inkOn(colourOf(phase)),
        },
      },
      !thin && h("span", {}, phase),
    ),
  );
  return h("div", { class: thin ? "ribbon thin" : "ribbon" }, pieces, marks);
}

/** One row of aligned ribbons: a name, then its track. */
export const lane = (name, track) =>
  h("div", { class: "lane" }, h("div", { class: "lane-name" }, name), track);

export function confidenceCurve(times_s, confidences, duration_s) {
  // The curve breaks wherever there is no confidence.
  const [edges_s, pieces] = [[...times_s, duration_s], []];
  confidences.forEach((confidence, index) => {
    if (confidence === null) return;
    if ((confidences[index - 1] ?? null) === null) pieces.push([]);
    pieces.at(-1).push([edges_s[index], 1 - confidence]);
    if ((confidences[index + 1] ?? null) === null) pieces.at(-1).push([edges_s[index + 1], 1 - confidence]);
  });
  return svg(
    "svg",
    { class: "confidence", viewBox: `0 0 ${duration_s} 1`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, "Confidence, from 0 to 100%"),
    pieces.map((piece) => svg("polygon", { points: `${piece[0][0]},1 ${piece.join(" ")} ${piece.at(-1)[0]},1` })),
    svg("line", { x1: 0, x2: duration_s, y1: 0.5, y2: 0.5 }),
    pieces.map((piece) => svg("polyline", { points: piece.join(" ") })),
  );
}

/** Round times from 0 to `duration_s`, about `wanted` of them. */
export function timeTicks(duration_s, wanted) {
  const steps_s = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const step_s =
    steps_s.find((s) => s * wanted >= duration_s) ?? 3600 * Math.ceil(duration_s / 3600 / wanted);
  return Array.from({ length: Math.floor(duration_s / step_s) + 1 }, (_, index) => index * step_s);
}

/** Each tick is as wide as its step, so that the styles can thin out those that are crowded. */
export function timeAxis(duration_s, wanted = 10) {
  const ticks_s = timeTicks(duration_s, wanted);
  const tick = (time_s) => {
    const width = along(Math.min(ticks_s[1] ?? duration_s, duration_s - time_s), duration_s);
    return h("div", { style: { left: along(time_s, duration_s), width } }, h("span", {}, clock(time_s)));
  };
  const clear_s = ticks_s.filter((time_s) => time_s < duration_s * (1 - 0.6 / wanted));
  return h("div", { class: "time-axis" }, clear_s.map(tick));
}

/** Labelled bars for [name, fraction] pairs. */
export const bars = (pairs, colourOf) =>
  h(
    "div",
    { class: "bars" },
    pairs.map(([name, fraction]) => [
      h("span", { title: name }, name),
      h("div", {}, h("i", { style: { width: percent(fraction, 1), background: colourOf(name) } })),
      h("b", {}, percent(fraction)),
    ]),
  );
