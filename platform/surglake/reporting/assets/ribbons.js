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

export const legend = (phases) =>
  h(
    "div",
    { class: "legend" },
    phases.map(({ name, colour }) => phaseChip(name, () => colour)),
  );

export function ribbon(segments, duration_s, colourOf, { thin = false } = {}) {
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
  return h("div", { class: thin ? "ribbon thin" : "ribbon" }, pieces);
}

/** One row of aligned ribbons: a name, then its track. */
export const lane = (name, track) =>
  h("div", { class: "lane" }, h("div", { class: "lane-name" }, name), track);

export function confidenceCurve(times_s, confidences, duration_s) {
  const points = [...times_s, duration_s]
    .map((time_s, index) => `${time_s},${1 - (confidences[index] ?? confidences.at(-1))}`)
    .join(" ");
  return svg(
    "svg",
    { class: "confidence", viewBox: `0 0 ${duration_s} 1`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, "Confidence, from 0 to 100%"),
    svg("polygon", { points: `${times_s[0]},1 ${points} ${duration_s},1` }),
    svg("line", { x1: 0, x2: duration_s, y1: 0.5, y2: 0.5 }),
    svg("polyline", { points }),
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
