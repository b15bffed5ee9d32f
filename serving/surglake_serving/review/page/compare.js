// Models side by side, and phase durations across the cohort.
import { durationChart } from "../charts/charts.js";
import { card, choice, count, h, show } from "../charts/dom.js";
import { resultCards } from "../charts/results.js";
import { getJson } from "./api.js";
import { chooseDataset, defaultModel, emptyLake, modelBadges, modelOption } from "./datasets.js";
import { allChosen, chosen, link, note } from "./navigation.js";
import { empty, load, shellWord } from "./states.js";

const SPLITS = ["test", "val", "train", "all"];

/** The default model and the newest other one. The older is the baseline. */
function defaultPair(models) {
  const first = defaultModel(models);
  const second = models.find((model) => model !== first);
  return models.filter((model) => [first, second].includes(model)).reverse();
}

function modelsSection(dataset, parameters, signal) {
  if (!dataset.models.length)
    return empty(
      "No model has predicted this dataset yet",
      "Train one with surglake fit, or apply one that you have:",
      `surglake predict --dataset ${shellWord(dataset.name)} --model MODEL`,
    );
  const results = h("div", { class: "stack" });
  const ticked = () =>
    (parameters.has("model") ? allChosen("model", dataset.models) : defaultPair(dataset.models)).map(
      ({ name }) => name,
    );
  const scoring = () => ({ split: chosen("split", SPLITS), protocol: chosen("protocol", dataset.protocols) });
  const videoLink = (video) =>
    h("a", { href: link("surgery", { dataset: dataset.name, video, model: ticked()[0] }) }, video);
  function update(changes) {
    note(changes);
    const [model, { split, protocol }] = [ticked(), scoring()];
    load(results, async () => {
      if (!model.length) return empty("Choose a model or several");
      const result = await getJson(
        "review/api/compare",
        { dataset: dataset.name, model, split, protocol },
        { signal },
      );
      return result
        ? resultCards(result, videoLink)
        : empty("No labelled video in this split", "Choose another split, or label a video.");
    });
  }
  const tick = (model) => {
    const onchange = ({ target }) => {
      const names = target.checked
        ? [...ticked(), model.name]
        : ticked().filter((name) => name !== model.name);
      // An address with no `model` at all means the default pair.
      update({ model: names.length ? names : "" });
    };
    const box = h("input", { type: "checkbox", checked: ticked().includes(model.name), onchange });
    return h("label", { class: "field chip" }, box, model.name, modelBadges(model));
  };
  update({ model: ticked().length ? ticked() : "" });
  return [
    h(
      "div",
      { class: "toolbar" },
      choice("Split", SPLITS, scoring().split, (split) => update({ split })),
      choice("Protocol", dataset.protocols, scoring().protocol, (protocol) => update({ protocol })),
      dataset.models.map(tick),
    ),
    results,
  ];
}

const MOST_NAMED = 8;

function leftOut(videos, model, marked) {
  const partial = videos.filter(({ is_partial }) => is_partial).map(({ video }) => video);
  const why = model ? "predicted only in part" : "whose labels are partial or not all confirmed";
  const names = partial.slice(0, MOST_NAMED).join(", ") + (partial.length > MOST_NAMED ? ", …" : "");
  const unmarked = marked && !videos.find(({ video }) => video === marked).seconds.length;
  return [
    partial.length > 0 &&
      h("p", { class: "notice" }, `Left out: ${count(partial.length, "video")} ${why} (${names}).`),
    unmarked && h("p", { class: "notice" }, `${marked} has no whole timeline here, so it is not marked.`),
  ];
}

async function cohortSection(dataset, model, signal) {
  const { phases, videos } = await getJson(
    "review/api/durations",
    { dataset: dataset.name, model },
    { signal },
  );
  const keys = [...new Set(videos.flatMap(({ facts }) => facts.map(([key]) => key)))];
  const names = videos.map(({ video }) => video);
  const [group, marked] = [() => chosen("group", keys, null), () => chosen("video", names, null)];
  const chart = h("div", { class: "stack" });
  function draw() {
    const key = group();
    const rows = videos.flatMap((entry) => {
      const group = key ? new Map(entry.facts).get(key) || "(none)" : "";
      return entry.seconds.map(([phase, seconds]) => ({ video: entry.video, phase, group, seconds }));
    });
    show(
      chart,
      leftOut(videos, model, marked()),
      rows.length ? durationChart(rows, phases, marked()) : empty("No video has a whole timeline yet"),
    );
  }
  const set = (key) => (value) => {
    note({ [key]: value });
    draw();
  };
  draw();
  return [
    h(
      "div",
      { class: "toolbar" },
      choice("Group by", [[null, "(nothing)"], ...keys], group(), set("group")),
      choice("Mark ◇", [[null, "(no surgery)"], ...names], marked(), set("video")),
    ),
    chart,
  ];
}

export async function compareView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("compare", signal);
  if (!dataset) return emptyLake();
  allChosen("model", dataset.models);
  const source = chosen("source", dataset.models, null)?.name ?? null;
  const cohort = h("div", { class: "stack" });
  const drawCohort = (model) => {
    note({ source: model });
    load(cohort, () => cohortSection(dataset, model, signal));
  };
  const sections = [
    modelsSection(dataset, parameters, signal),
    card(
      "Phase durations across the cohort",
      "Boxes hold the middle half of the surgeries in which the phase occurs.",
      dataset.models.length > 0 &&
        choice("From", [[null, "Labels"], ...dataset.models.map(modelOption)], source, drawCohort),
      cohort,
    ),
  ];
  drawCohort(source);
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Compare"), datasetChoice),
    parameters.has("video") ? sections.reverse() : sections,
  ];
}
