// The cards that show an evaluation, on the review page and in the report.
import { confusionMatrix, intervalBar, lineChart, shaded } from "./charts.js";
import { card, choice, count, h, offlineBadge, show, table } from "./dom.js";
import { colouring, phaseChip } from "./ribbons.js";

const PHASE_METRICS = ["f1", "jaccard", "precision", "recall"];
const TOOL_METRICS = [{ name: "average_precision", label: "Average precision" }];

const number = (value, metric) => (value * (metric.fraction ? 100 : 1)).toFixed(1);
const modelName = (model) => [model.name, " ", offlineBadge(model.offline)];
const metricName = (metric) => h("span", { title: metric.meaning }, metric.label);

function summaryCard({ models, metrics, protocol, notes, warnings, videos }) {
  const cell = (model, metric) => {
    const [value, interval, sd] = [model.summary, model.intervals, model.seed_sd].map(
      (row) => row[metric.name],
    );
    if (value === null) return "–";
    return h(
      "div",
      { class: "score" },
      h("b", {}, number(value, metric), sd !== undefined && h("small", {}, ` ± ${number(sd, metric)}`)),
      h("small", {}, interval?.map((bound) => number(bound, metric)).join(" to ")),
      metric.fraction && intervalBar(value, interval),
    );
  };
  return card(
    "Scores",
    [`Protocol ${protocol}, ${count(videos.length, "video")}.`, ...notes].join(" "),
    warnings.map((text) => h("p", { class: "notice" }, text)),
    table(
      ["", ...models.map(modelName)],
      metrics.map((metric) => [metricName(metric), ...models.map((model) => cell(model, metric))]),
      "scores",
    ),
  );
}

function comparisonCard({ challenger, baseline, differences }, metrics) {
  const compared = metrics.filter(({ name }) => differences[name]);
  const reach = (name) => [differences[name].difference, ...(differences[name].interval ?? [])].map(Math.abs);
  const widest =
    1.1 * Math.max(0.01, ...compared.flatMap(({ name, fraction }) => (fraction ? reach(name) : [])));
  const rows = compared.map((metric) => {
    const { difference, interval, p_value, wins, losses } = differences[metric.name];
    const signed = (value) => (value > 0 ? "+" : "") + number(value, metric);
    const score = h(
      "div",
      { class: "score" },
      h("b", {}, signed(difference)),
      h("small", {}, interval?.map(signed).join(" to ")),
      metric.fraction && intervalBar(difference, interval, -widest, widest),
    );
    return [
      metricName(metric),
      score,
      `${wins} / ${losses}`,
      p_value < 0.001 ? "< 0.001" : p_value.toFixed(3),
    ];
  });
  return card(
    `${challenger} against ${baseline}`,
    "Paired over the same videos. An interval that spans zero does not show a difference.",
    table(["", "Difference", "Videos better / worse", "p"], rows, "scores"),
  );
}

/** A card with one column per model, for the metric that the reader picks. */
function breakdownCard(title, key, names, labelOf, models, metrics) {
  const body = h("div", { style: { "--models": models.length } });
  const draw = (metric) =>
    show(
      body,
      table(
        ["", ...models.map(modelName)],
        names.map((name) => [labelOf(name), ...models.map((model) => shaded(model[key][name]?.[metric] ?? null))]),
        "breakdown",
      ),
    );
  draw(metrics[0].name);
  const options = metrics.map(({ name, label }) => [name, label]);
  return card(title, null, options.length > 1 && choice("Score", options, metrics[0].name, draw), body);
}

function curvesCard(models) {
  const blocks = models
    .filter((model) => model.curves.length)
    .map((model) => {
      const charts = [...Map.groupBy(model.curves, (curve) => curve.metric)].map((pair) =>
        lineChart(...pair),
      );
      return h("div", {}, h("h3", {}, modelName(model)), h("div", { class: "grid small" }, charts));
    });
  return blocks.length > 0 && card("Training", null, h("div", { class: "grid" }, blocks));
}

/** `videoLabel` turns a video's id into what the table shows, such as a link. */
export function resultCards(result, videoLabel = (id) => id) {
  const { models, metrics, phases, videos } = result;
  const colourOf = colouring(phases);
  const named = (names) => names.flatMap((name) => metrics.filter((metric) => metric.name === name));
  const [noun, byPhase] =
    result.protocol === "miou" ? ["class", [{ name: "iou", label: "IoU" }]] : ["phase", named(PHASE_METRICS)];
  const names = phases.map(({ name }) => name);
  const tools = [...new Set(models.flatMap((model) => Object.keys(model.per_tool)))];
  return [
    summaryCard(result),
    result.comparisons.map((comparison) => comparisonCard(comparison, metrics)),
    h(
      "div",
      { class: "grid" },
      breakdownCard(`By ${noun}`, "per_phase", names, (name) => phaseChip(name, colourOf), models, byPhase),
      breakdownCard(
        "By video",
        "per_video",
        videos,
        videoLabel,
        models,
        metrics.filter((m) => m.fraction),
      ),
      tools.length > 0 &&
        breakdownCard("Average precision by tool", "per_tool", tools, String, models, TOOL_METRICS),
    ),
    card(
      "Confusion",
      `Per cent of each true ${noun}.`,
      h(
        "div",
        { class: "grid" },
        models.map((model) =>
          h("div", {}, h("h3", {}, modelName(model)), confusionMatrix(model.confusion, phases)),
        ),
      ),
    ),
    curvesCard(models),
  ];
}
