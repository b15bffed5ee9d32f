// Every video of a dataset, with its labels and one model's timeline.
import { badge, choice, count, duration, h, percent, show } from "../charts/dom.js";
import { colouring, footageChip, legend, ribbon } from "../charts/ribbons.js";
import { getImage, getJson } from "./api.js";
import { chooseDataset, defaultModel, emptyLake, modelOption } from "./datasets.js";
import { createLongList } from "./long-list.js";
import { chosen, link, note, noteOften } from "./navigation.js";
import { empty, failure } from "./states.js";
import { paint } from "./viewer.js";

const NOTABLE_SHARE = 0.01;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const lowest = (key) => (a, b) => (a.prediction?.[key] ?? 2) - (b.prediction?.[key] ?? 2);
/** Confidence means little where most of a video is not the surgery that the model knows. */
const isForeign = ({ prediction }) => (prediction?.surgery ?? 1) < 0.5;
const MODEL_ORDERS = new Map([
  ["Least confident", (a, b) => isForeign(b) - isForeign(a) || lowest("confidence")(a, b)],
  ["Most disagreement", lowest("agreement")],
  ["Least surgery", lowest("surgery")],
]);
const ORDERS = new Map([
  ...MODEL_ORDERS,
  ["Name", () => 0],
  ["Longest", (a, b) => b.duration_s - a.duration_s],
]);
const FILTERS = new Map([
  ["All", () => true],
  ["Unlabelled", (video) => video.status === "ready" && !video.segments.length && !video.timestamps],
  ["Corrected", (video) => video.corrected],
  ["Failed", (video) => video.status === "failed"],
  ["Train split", (video) => video.split === "train"],
  ["Validation split", (video) => video.split === "val"],
  ["Test split", (video) => video.split === "test"],
]);

function thumbnail(dataset, { video, has_frames, status }, signal) {
  const box = h("div", { class: "thumbnail" }, !has_frames && (status === "ready" ? "No video" : "–"));
  if (has_frames)
    getImage("review/api/thumbnail", { dataset, video }, { signal, priority: "low" }).then(
      (image) => show(box, paint(h("canvas"), image)),
      () => show(box, "No picture"),
    );
  return box;
}

function row(dataset, entry, model, colourOf, signal) {
  const { video, status, split, duration_s, segments, prediction } = entry;
  const track = (name, parts, footage) => [
    h("small", { title: name }, name),
    ribbon(parts, duration_s, colourOf, { thin: true, footage }),
  ];
  const figure = (name, digits) =>
    h("div", { class: "figure" }, h("b", {}, percent(prediction[name], digits)), h("small", {}, name));
  const ready = status === "ready";
  return h(
    ready ? "a" : "div",
    { class: "video-row", href: ready && link("surgery", { dataset: dataset.name, video, model }) },
    (entry.thumbnail ??= thumbnail(dataset.name, entry, signal)),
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
        entry.timestamps > 0 && badge(count(entry.timestamps, "timestamp")),
        entry.tags > 0 && badge(count(entry.tags, "tag")),
        entry.warnings.length > 0 &&
          badge(count(entry.warnings.length, "warning"), "warn", entry.warnings.join("\n")),
        ready && h("small", {}, duration(duration_s)),
        prediction?.footage_shares.map(
          ([kind, share]) => share >= NOTABLE_SHARE && h("small", {}, footageChip(kind, percent(share))),
        ),
      ),
    ),
    ready
      ? h(
          "div",
          { class: "tracks" },
          track(segments.length ? "Labels" : "No labels", segments),
          prediction && track(model, prediction.segments, prediction.footage),
        )
      : h("p", { class: "problem" }, entry.error),
    h("div", { class: "figures" }, prediction && [figure("confidence", 0), figure("agreement", 1)]),
  );
}

export async function libraryView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("library", signal);
  if (!dataset) return emptyLake();
  const videos = await getJson("review/api/videos", { dataset: dataset.name }, { signal });
  videos.sort((a, b) => byName(a.video, b.video));
  const orders = [...ORDERS.keys()].slice(dataset.models.length ? 0 : MODEL_ORDERS.size);
  const model = () => chosen("model", dataset.models, defaultModel(dataset.models))?.name;
  const only = () => chosen("only", [...FILTERS.keys()]);
  const order = () => chosen("order", orders);
  note({ model: model() });
  const [total, problem, phaseKey, nothing] = [h("small"), h("div"), h("div"), h("div")];
  const list = createLongList({ class: "video-list" }, parameters, signal);
  let { phases } = dataset;

  function draw() {
    const words = (parameters.get("search") ?? "").toLowerCase().split(/\s+/);
    const matches = ({ video, metadata }) => {
      const text = [video, ...Object.values(metadata)].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const found = videos.filter(FILTERS.get(only())).filter(matches).sort(ORDERS.get(order()));
    const [name, colourOf] = [model(), colouring(phases)];
    show(total, found.length < videos.length && `${found.length} of `, count(videos.length, "video"));
    const marks = found.flatMap(({ prediction }) => prediction?.footage ?? []);
    show(phaseKey, legend(phases, marks));
    show(nothing, !found.length && empty("No video matches"));
    list.draw(found, (entry) => row(dataset, entry, name, colourOf, signal));
  }

  async function addPredictions() {
    const name = model();
    for (const entry of videos) entry.prediction = null;
    // Asked before the rows are drawn, or it would queue behind their thumbnails.
    const asking = name && getJson("review/api/overview", { dataset: dataset.name, model: name }, { signal });
    show(problem);
    draw();
    if (!name) return;
    total.append(` · reading ${name}…`);
    try {
      const overview = await asking;
      if (name !== model()) return;
      const byVideo = new Map(overview.videos.map((prediction) => [prediction.video, prediction]));
      for (const entry of videos) entry.prediction = byVideo.get(entry.video);
      phases = overview.phases;
      show(problem, overview.unscorable && h("p", { class: "notice" }, overview.unscorable));
    } catch (error) {
      if (signal.aborted) return;
      show(problem, failure(error, addPredictions));
    }
    draw();
  }

  const set =
    (key, redraw = draw, write = note) =>
    (value) => {
      write({ [key]: value || null, row: null });
      redraw();
    };
  const controls = h(
    "div",
    { class: "toolbar" },
    h("input", {
      type: "search",
      placeholder: "Search names and metadata",
      "aria-label": "Search",
      value: parameters.get("search"),
      oninput: (event) => set("search", draw, noteOften)(event.target.value),
    }),
    datasetChoice,
    dataset.models.length > 0 &&
      choice("Model", dataset.models.map(modelOption), model(), set("model", addPredictions)),
    choice("Show", [...FILTERS.keys()], only(), set("only")),
    choice("Sort", orders, order(), set("order")),
  );
  const isBare = !dataset.models.length && !dataset.phases.length;
  const start = h("a", { href: link("label", { dataset: dataset.name }), "data-needs": "label" }, "Start labelling");
  addPredictions();
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Library"), total, isBare && start),
    controls,
    phaseKey,
    problem,
    nothing,
    list.element,
  ];
}
