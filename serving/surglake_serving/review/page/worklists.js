// The Label view's lists of videos. None shows a label, so that choosing a video spoils nobody's blind work.
import { badge, card, choice, count, duration, h, show, table } from "../charts/dom.js";
import { agreementTables, askAgreement } from "./agreement.js";
import { getJson } from "./api.js";
import { authorField } from "./author.js";
import { defaultModel, modelOption } from "./datasets.js";
import { chosen, link, note } from "./navigation.js";
import { moveVideo } from "./split.js";
import { button, load } from "./states.js";

const [SUGGESTED, MOST_ROWS] = [8, 100];
const STATES = { whole: "labelled", partial: "partly labelled", unfinished: "partly labelled" };

const state = ({ phases, timestamps }) => STATES[phases] ?? (timestamps ? count(timestamps, "timestamp") : "no labels");

/** A table that grows on request, since a dataset may hold thousands of videos. */
function videoTable(header, videos, cells) {
  const element = h("div");
  const draw = (most) =>
    show(
      element,
      table(["Video", ...header], videos.slice(0, most).map((video) => [video.video, ...cells(video)])),
      videos.length > most && button(`${videos.length - most} more…`, () => draw(most * 4), { class: "plain" }),
    );
  return videos.length > 0 && draw(MOST_ROWS);
}

function testCard(dataset, { videos }, reload) {
  const tests = videos.filter(({ split }) => split === "test");
  const free = videos.filter(({ split }) => split === null);
  // The spotter learns from the tags of every video outside the test split.
  const unused = free.some(({ tags }) => !tags) ? free.filter(({ tags }) => !tags) : free;
  const problem = h("small", { class: "problem", role: "alert" });
  // By chance, since the surgeries that a person would pick are not typical.
  const setAside = () =>
    moveVideo({ dataset, video: unused[Math.floor(Math.random() * unused.length)].video }, null, "test").then(
      reload,
      (error) => show(problem, error.message),
    );
  return card(
    "Videos for the test",
    "No model learns from these, so its score on them is honest. They need whole labels. Choose them before you train.",
    videoTable(["Length", "Phases", ""], tests, (video) => [
      duration(video.duration_s),
      state(video),
      h("a", { href: link("surgery", { dataset, video: video.video }) }, "Open"),
    ]),
    h(
      "div",
      { class: "toolbar", "data-needs": "label" },
      button("Set aside a video at random", setAside, { disabled: !unused.length }),
      !unused.length && h("small", {}, "Every video has a split. To move one, open it."),
      problem,
    ),
  );
}

export function phaseLists(dataset, progress, reload, signal) {
  const [suggested, byId] = [h("div"), new Map(progress.videos.map((video) => [video.video, video]))];
  const row = (video) => [
    duration(video.duration_s),
    state(video),
    h("a", { href: link("surgery", { dataset, video: video.video, mark: 1 }) }, "Mark phases"),
  ];
  load(suggested, async () => {
    const question = { dataset, what: "videos", count: SUGGESTED };
    const found = await getJson("review/api/suggestions", question, { method: "POST", json: [], signal });
    const videos = found.map(({ video, reason }) => ({ ...byId.get(video), reason }));
    return (
      videoTable(["Why", "Length", "Phases", ""], videos, (video) => [video.reason, ...row(video)]) ||
      h("p", { class: "note" }, "There is no video left to suggest.")
    );
  });
  const begun = progress.videos.filter(({ split, phases, timestamps }) => split !== "test" && timestamps && !phases);
  return h(
    "div",
    { class: "grid" },
    testCard(dataset, progress, reload),
    card(
      "Videos to mark next",
      "In each, click once somewhere inside every phase. That is enough to train on. Any video of the Library will do too.",
      suggested,
      begun.length > 0 && [h("h3", {}, "Marked so far"), videoTable(["Length", "Phases", ""], begun, row)],
    ),
  );
}

export function annotatorLists(dataset, { videos }, signal) {
  const [figures, list, author] = [h("div", { class: "stack" }), h("div"), authorField()];
  const model = () => chosen("model", dataset.models, defaultModel(dataset.models))?.name;
  const ordered = videos.toSorted((a, b) => b.annotators.length - a.annotators.length);
  const open = (video, text, parameters, attributes) =>
    h("a", { href: link("surgery", { dataset: dataset.name, video, ...parameters }), ...attributes }, text);
  const needsName = (event) => author.reportValidity() || event.preventDefault();

  function drawList(perVideo = {}) {
    const kappas = new Map(Object.entries(perVideo).map(([video, pairs]) => [video, pairs.map(({ kappa }) => kappa)]));
    const lowest = (video) => Math.min(...(kappas.get(video) ?? []).filter((kappa) => kappa !== null));
    const cells = ({ video, split, annotators, phases }) => [
      split && badge(split),
      annotators.join(", "),
      Number.isFinite(lowest(video)) ? lowest(video).toFixed(3) : "–",
      STATES[phases] ?? "none",
      open(video, "Label blind", { blind: 1 }, { onclick: needsName, "data-needs": "label" }),
      annotators.length > 0 && open(video, "Adjudicate", { annotators: 1 }),
    ];
    show(list, videoTable(["Split", "Annotators", "Lowest kappa", "Truth", "", ""], ordered, cells));
  }

  function drawFigures() {
    const question = { dataset: dataset.name, model: model() };
    load(figures, async () => {
      const found = await askAgreement(question, signal);
      drawList(found.per_video);
      return agreementTables(found);
    });
  }
  drawList();
  drawFigures();
  const chooseModel = (name) => (note({ model: name }), drawFigures());
  return [
    card(
      "Agreement",
      "How far people agree with one another is the yardstick for a model's score.",
      dataset.models.length > 0 && choice("Model", dataset.models.map(modelOption), model(), chooseModel),
      figures,
    ),
    card(
      "Videos",
      "Blind labels are your own: you see nobody else's, and no model's. They become truth only when someone adjudicates.",
      h("div", { "data-needs": "label" }, author),
      list,
    ),
  ];
}
