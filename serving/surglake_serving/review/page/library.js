// Every video of a dataset. Rows are added as they scroll into sight, so the count does not matter.
import { badge, choice, clock, count, h, percent, show } from "../charts/dom.js";
import { colouring, legend, ribbon } from "../charts/ribbons.js";
import { getImage, getJson } from "./api.js";
import { chooseDataset, emptyLake, modelOption } from "./datasets.js";
import { agreement } from "./edits.js";
import { link, note } from "./navigation.js";
import { empty, failure } from "./states.js";
import { paint } from "./viewer.js";

const PAGE = 30;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const lowest = (key) => (a, b) => (a.prediction?.[key] ?? 2) - (b.prediction?.[key] ?? 2);
const ORDERS = new Map([
  ["Least confident", lowest("confidence")],
  ["Most disagreement", lowest("agreement")],
  ["Name", () => 0],
  ["Longest", (a, b) => b.duration_s - a.duration_s],
]);
const FILTERS = new Map([
  ["All", () => true],
  ["Unlabelled", (video) => video.status === "ready" && !video.segments.length],
  ["Corrected", (video) => video.corrected],
  ["Failed", (video) => video.status === "failed"],
  ["Train split", (video) => video.split === "train"],
  ["Validation split", (video) => video.split === "val"],
  ["Test split", (video) => video.split === "test"],
]);

function thumbnail(dataset, { video, has_frames, status }, signal) {
  const box = h("div", { class: "thumbnail" }, !has_frames && (status === "ready" ? "No video" : "–"));
  if (has_frames)
    getImage("review/api/thumbnail", { dataset, video }, { signal }).then(
      (image) => show(box, paint(h("canvas"), image)),
      () => show(box, "No picture"),
    );
  return box;
}

function row(dataset, entry, model, signal) {
  const { video, status, split, duration_s, segments, prediction } = entry;
  const colourOf = colouring(dataset.phases);
  const track = (name, parts) => [
    h("small", { title: name }, name),
    ribbon(parts, duration_s, colourOf, { thin: true }),
  ];
  const figure = (value, name) =>
    h("div", { class: "figure" }, h("b", {}, percent(value)), h("small", {}, name));
  const ready = status === "ready";
  return h(
    ready ? "a" : "div",
    { class: "video-row", href: ready && link("surgery", { dataset: dataset.name, video, model }) },
    thumbnail(dataset.name, entry, signal),
    h(
      "div",
      {},
      h("h3", {}, video),
      h(
        "div",
        { class: "facts" },
        badge(status, ready ? "" : "bad"),
        split && badge(split),
        entry.corrected && badge("corrected"),
        entry.warnings.length > 0 &&
          badge(count(entry.warnings.length, "warning"), "warn", entry.warnings.join("\n")),
        ready && h("small", {}, clock(duration_s)),
      ),
    ),
    ready
      ? h(
          "div",
          { class: "tracks" },
          track(segments.length ? "Labels" : "No labels", segments),
          prediction && track(model, prediction.segments),
        )
      : h("p", { class: "problem" }, entry.error),
    h(
      "div",
      { class: "figures" },
      prediction && [figure(prediction.confidence, "confidence"), figure(prediction.agreement, "agreement")],
    ),
  );
}

export async function libraryView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("library", parameters, signal);
  if (!dataset) return emptyLake();
  const videos = await getJson("review/api/videos", { dataset: dataset.name }, { signal });
  videos.sort((a, b) => byName(a.video, b.video));
  const models = dataset.models.map(({ name }) => name);
  const pick = (key, options) => options.find((option) => option === parameters.get(key)) ?? options[0];
  const orders = [...ORDERS.keys()].slice(models.length ? 0 : 2);
  const state = {
    dataset: dataset.name,
    model: pick("model", models),
    only: pick("only", [...FILTERS.keys()]),
    order: pick("order", orders),
    search: parameters.get("search"),
  };
  const [list, total, problem, end] = [
    h("div", { class: "video-list" }),
    h("small"),
    h("div"),
    h("div", { class: "end" }),
  ];
  let waiting = [];

  const watcher = new IntersectionObserver(([entry]) => entry.isIntersecting && more(), {
    rootMargin: "600px",
  });
  signal.addEventListener("abort", () => watcher.disconnect());
  function more() {
    list.append(...waiting.splice(0, PAGE).map((entry) => row(dataset, entry, state.model, signal)));
    // Observing afresh reports the end again if it is still in sight.
    watcher.unobserve(end);
    if (waiting.length) watcher.observe(end);
  }

  function draw() {
    const words = (state.search ?? "").toLowerCase().split(/\s+/);
    const matches = ({ video, metadata }) => {
      const text = [video, ...Object.values(metadata)].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    waiting = videos.filter(FILTERS.get(state.only)).filter(matches).sort(ORDERS.get(state.order));
    show(total, waiting.length < videos.length && `${waiting.length} of `, count(videos.length, "video"));
    show(list, !waiting.length && empty("No video matches"));
    more();
  }

  async function addPredictions() {
    const { model } = state;
    for (const entry of videos) entry.prediction = null;
    show(problem);
    draw();
    if (!model) return;
    total.append(` · reading ${model}…`);
    try {
      const found = await getJson("review/api/overview", { dataset: dataset.name, model }, { signal });
      if (model !== state.model) return;
      const byVideo = new Map(found.map((prediction) => [prediction.video, prediction]));
      for (const entry of videos) {
        entry.prediction = byVideo.get(entry.video);
        if (entry.prediction)
          entry.prediction.agreement = agreement(entry.segments, entry.prediction.segments);
      }
    } catch (error) {
      if (!signal.aborted) show(problem, failure(error, addPredictions));
    }
    draw();
  }

  const set =
    (key, redraw = draw) =>
    (value) => {
      state[key] = value || null;
      note(state);
      redraw();
    };
  addPredictions();
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Library"), total),
    h(
      "div",
      { class: "toolbar" },
      h("input", {
        type: "search",
        placeholder: "Search names and metadata",
        "aria-label": "Search",
        value: state.search,
        oninput: (event) => set("search")(event.target.value),
      }),
      datasetChoice,
      models.length > 0 &&
        choice("Model", dataset.models.map(modelOption), state.model, set("model", addPredictions)),
      choice("Show", [...FILTERS.keys()], state.only, set("only")),
      choice("Sort", orders, state.order, set("order")),
    ),
    legend(dataset.phases),
    problem,
    list,
    end,
  ];
}
