// Models side by side, and phase durations across the cohort.
import { durationChart, durationRows } from "../charts/charts.js";
import { card, choice, h, offlineBadge, show } from "../charts/dom.js";
import { resultCards } from "../charts/results.js";
import { getJson } from "./api.js";
import { chooseDataset, emptyLake, modelOption } from "./datasets.js";
import { truthOf } from "./edits.js";
import { link, note } from "./navigation.js";
import { empty, load, shellWord } from "./states.js";

const SPLITS = ["test", "val", "train", "all"];

function modelsSection(dataset, state, signal) {
  if (!dataset.models.length)
    return empty(
      "No model has predicted this dataset yet",
      "Train one with surglake fit, or apply one that you have:",
      `surglake predict --dataset ${shellWord(dataset.name)} --model MODEL`,
    );
  const results = h("div", { class: "stack" });
  const videoLink = (video) =>
    h("a", { href: link("surgery", { dataset: dataset.name, video, model: state.model[0] }) }, video);
  function update(changes) {
    note(Object.assign(state, changes));
    const { model, split, protocol } = state;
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
  const tick = ({ name, offline }) => {
    const onchange = ({ target }) =>
      update({
        model: target.checked ? [...state.model, name] : state.model.filter((other) => other !== name),
      });
    const box = h("input", { type: "checkbox", checked: state.model.includes(name), onchange });
    return h("label", { class: "field chip" }, box, name, offlineBadge(offline));
  };
  update({});
  return [
    h(
      "div",
      { class: "toolbar" },
      choice("Split", SPLITS, state.split, (split) => update({ split })),
      choice("Protocol", dataset.protocols, state.protocol, (protocol) => update({ protocol })),
      dataset.models.map(tick),
    ),
    results,
  ];
}

async function cohortSection(dataset, state, signal) {
  const [videos, predictions] = await Promise.all([
    getJson("review/api/videos", { dataset: dataset.name }, { signal }),
    state.source &&
      getJson("review/api/overview", { dataset: dataset.name, model: state.source }, { signal }),
  ]);
  const predicted = new Map((predictions || []).map(({ video, segments }) => [video, segments]));
  const facts = (entry) => new Map([["split", entry.split], ...Object.entries(entry.metadata)]);
  const keys = [...new Set(videos.flatMap((entry) => [...facts(entry).keys()]))];
  const timelines = videos.map((entry) => ({
    video: entry.video,
    facts: facts(entry),
    segments: state.source ? (predicted.get(entry.video) ?? []) : truthOf(entry.segments),
  }));
  const chart = h("div");
  function update(changes) {
    note(Object.assign(state, changes));
    const grouped = ({ facts }) => (state.group ? facts.get(state.group) || "(none)" : "");
    const rows = durationRows(timelines, grouped);
    show(
      chart,
      rows.length ? durationChart(rows, dataset.phases, state.video) : empty("No video has phases yet"),
    );
  }
  update({});
  return [
    h(
      "div",
      { class: "toolbar" },
      choice("Group by", [[null, "(nothing)"], ...keys], state.group, (group) => update({ group })),
      choice("Mark ◇", [[null, "(no surgery)"], ...videos.map(({ video }) => video)], state.video, (video) =>
        update({ video }),
      ),
    ),
    chart,
  ];
}

export async function compareView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("compare", parameters, signal);
  if (!dataset) return emptyLake();
  const names = dataset.models.map(({ name }) => name);
  const asked = parameters.getAll("model").filter((name) => names.includes(name));
  const state = {
    dataset: dataset.name,
    model: asked.length ? asked : names.slice(0, 2).reverse(),
    split: parameters.get("split") ?? "test",
    protocol: parameters.get("protocol") ?? "strict",
    source: names.find((name) => name === parameters.get("source")) ?? null,
    group: parameters.get("group"),
    video: parameters.get("video"),
  };
  const cohort = h("div", { class: "stack" });
  const drawCohort = (source) => {
    state.source = source;
    load(cohort, () => cohortSection(dataset, state, signal));
  };
  drawCohort(state.source);
  const sections = [
    modelsSection(dataset, state, signal),
    card(
      "Phase durations across the cohort",
      "Boxes hold the middle half of the surgeries in which the phase occurs.",
      names.length > 0 &&
        choice("From", [[null, "Labels"], ...dataset.models.map(modelOption)], state.source, drawCohort),
      cohort,
    ),
  ];
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Compare"), datasetChoice),
    state.video ? sections.reverse() : sections,
  ];
}
