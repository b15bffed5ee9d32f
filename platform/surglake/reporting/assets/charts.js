// Charts of scores and durations. Colour means phase, so models are told apart by name and line style.
import { count, duration, h, percent, svg, table } from "./dom.js";
import { along, colouring, lane, phaseChip, timeAxis } from "./ribbons.js";

/** A dot at `value` with its interval, on a scale from `low` to `high`. */
export function intervalBar(value, interval, low = 0, high = 1) {
  const at = (x) => along(x - low, high - low);
  return h(
    "div",
    { class: "interval" },
    low < 0 && h("u", { style: { left: at(0) } }),
    interval &&
      h("i", { style: { left: at(interval[0]), width: along(interval[1] - interval[0], high - low) } }),
    h("b", { style: { left: at(value) } }),
  );
}

/** Each row shows where the samples of one true phase went. */
export function confusionMatrix(counts, phases) {
  const colourOf = colouring(phases);
  const rows = counts.map((row, truth) => {
    const total = row.reduce((a, b) => a + b, 0);
    const cells = row.map((samples, predicted) => {
      const share = total ? samples / total : 0;
      return h(
        "div",
        {
          title: `${phases[truth].name} predicted as ${phases[predicted].name}: ${count(samples, "sample")}`,
          style: {
            background: `rgb(23 55 94 / ${0.04 + 0.96 * share})`,
            color: share > 0.55 ? "#fff" : "inherit",
          },
        },
        share >= 0.005 && Math.round(100 * share),
      );
    });
    return [[h("small", {}, truth + 1), phaseChip(phases[truth].name, colourOf)], ...cells];
  });
  const header = phases.map(({ name, colour }, index) =>
    h("div", { title: name, style: { "border-color": colour } }, index + 1),
  );
  return table(["True ↓  Predicted →", ...header], rows, "confusion");
}

const DASHES = ["", "6 4", "2 3", "9 3 2 3"];

const axisNumber = (value) =>
  value && Math.abs(value) < 0.1 ? value.toExponential(1) : Number(value.toPrecision(3));

/** One metric over epochs, or whatever else `counted` names. A series is {name, epochs, values}. */
export function lineChart(title, series, counted = "epoch") {
  const [width, height, left, top, bottom] = [300, 160, 44, 8, 22];
  const range = (key) => [Math.min, Math.max].map((pick) => pick(...series.flatMap((line) => line[key])));
  const [[first, last], [low, high]] = [range("epochs"), range("values")];
  const share = (value, from, to) => (to > from ? (value - from) / (to - from) : 0.5);
  const x = (epoch) => left + share(epoch, first, last) * (width - left - 12);
  const y = (value) => top + (1 - share(value, low, high)) * (height - top - bottom);
  const stroke = (index) => ({
    class: `series s${index % 2}`,
    "stroke-dasharray": DASHES[index % DASHES.length],
  });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title} by ${counted}` },
    [...new Set([low, (low + high) / 2, high])].map((value) => [
      svg("line", { class: "grid", x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, axisNumber(value)),
    ]),
    [...new Set([first, last])].map((epoch) =>
      svg("text", { x: x(epoch), y: height - 4, "text-anchor": "middle" }, epoch),
    ),
    first < last &&
      svg("text", { x: x((first + last) / 2), y: height - 4, "text-anchor": "middle" }, counted),
    series.map(({ epochs, values }, index) => [
      svg("polyline", {
        ...stroke(index),
        points: epochs.map((e, i) => `${x(e)},${y(values[i])}`).join(" "),
      }),
      svg("circle", { class: `end s${index % 2}`, cx: x(epochs.at(-1)), cy: y(values.at(-1)), r: 3 }),
    ]),
  );
  const keys = series.map(({ name }, index) =>
    h(
      "span",
      {},
      svg("svg", { width: 24, height: 8 }, svg("line", { ...stroke(index), x2: 24, y1: 4, y2: 4 })),
      name,
    ),
  );
  return h(
    "figure",
    { class: "line-chart" },
    h("h4", {}, title),
    plot,
    h("figcaption", { class: "legend" }, keys),
  );
}

export function quantile(sorted, fraction) {
  const position = (sorted.length - 1) * fraction;
  const below = Math.floor(position);
  return sorted[below] + (position - below) * (sorted[Math.ceil(position)] - sorted[below]);
}

const MOST_DOTS = 120;

function spread(rows, longest_s, colour, marked) {
  const sorted = rows.map((row) => row.seconds).sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((fraction) => quantile(sorted, fraction));
  const at = (seconds) => along(seconds, longest_s);
  const drawn = rows.filter(
    (row) =>
      row.video === marked || rows.length <= MOST_DOTS || [sorted[0], sorted.at(-1)].includes(row.seconds),
  );
  const track = h(
    "div",
    { class: "spread" },
    h("u", { style: { left: at(sorted[0]), width: at(sorted.at(-1) - sorted[0]) } }),
    h("i", { style: { left: at(lower), width: at(upper - lower), background: colour } }),
    h("s", { style: { left: at(median) } }),
    drawn.map(({ video, seconds }) =>
      h("b", {
        class: video === marked && "marked",
        title: `${video}: ${duration(seconds)}`,
        style: { left: at(seconds) },
      }),
    ),
  );
  return [track, `median ${duration(median)}, n = ${rows.length}`];
}

/** Box plots of {video, phase, group, seconds} rows, by phase and group, with one video marked. */
export function durationChart(rows, phases, marked) {
  const longest_s = 1.02 * rows.reduce((most, row) => Math.max(most, row.seconds), 1);
  const byPhase = Map.groupBy(rows, (row) => row.phase);
  const blocks = phases
    .filter(({ name }) => byPhase.has(name))
    .map(({ name, colour }) => {
      const groups = [...Map.groupBy(byPhase.get(name), (row) => row.group)];
      groups.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
      const chip = phaseChip(name, () => colour);
      const lanes = groups.map(([group, members]) => {
        const [track, caption] = spread(members, longest_s, colour, marked);
        return lane(
          [group ? h("span", { class: "group", title: group }, group) : chip, h("small", {}, caption)],
          track,
        );
      });
      return h("div", { class: "duration-block" }, groups[0][0] && chip, lanes);
    });
  return h("div", { class: "durations" }, blocks, lane("", timeAxis(longest_s, 8)));
}

/** A percentage on a background that is as wide as it is large. */
export const shaded = (fraction) =>
  h("div", { class: "shaded", style: { "--share": percent(fraction ?? 0, 1) } }, percent(fraction, 1));
