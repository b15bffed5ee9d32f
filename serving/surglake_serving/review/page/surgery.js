// One surgery: the picture, what the labels and each model say now, and the ribbons.
import { badge, choice, clock, duration, h, percent, show } from "../charts/dom.js";
import { colouring, footageChip, legend, phaseChip, segmentAt } from "../charts/ribbons.js";
import { getJson } from "./api.js";
import { defaultModel, modelBadges } from "./datasets.js";
import { followDisagreements } from "./disagreements.js";
import { createEditor } from "./editor.js";
import { keyHelp, listenToKeys } from "./keys.js";
import { chosen, isNamed, link, note, noteOften, NotThere } from "./navigation.js";
import { createPicture } from "./picture.js";
import { lastAtOrBefore, Playhead } from "./playhead.js";
import { button } from "./states.js";
import { toolsAt } from "./tools.js";
import { createTracks } from "./tracks.js";
import { provenance } from "./versions.js";
import { createWhy } from "./why.js";

const SPEEDS = [1, 4, 16, 60].map((speed) => [speed, `${speed}×`]);

function nowPanel({ surgery, playhead, model, draft, colourOf }, disagreements) {
  const [, , label, origin] = segmentAt(draft ?? surgery.labels.segments, playhead.time_s) ?? [];
  const answer = model && segmentAt(model.segments, playhead.time_s)?.[2];
  const differs = disagreements.against === "labels" && segmentAt(disagreements.stretches, playhead.time_s);
  const confidence = answer && model.confidences[lastAtOrBefore(model.times_s, playhead.time_s)];
  const reading = (title, phase, otherwise, caption, footage) =>
    h(
      "div",
      { class: "reading" },
      h("small", {}, title),
      phase ? phaseChip(phase, colourOf) : h("span", {}, otherwise),
      footageChip(footage),
      caption && h("small", {}, caption),
    );
  return [
    reading(
      [origin === "model" ? "Label (model-made)" : "Label", differs && badge("model disagrees", "warn")],
      label,
      "Unlabelled",
    ),
    model
      ? reading(
          [h("span", {}, model.name), modelBadges(model)],
          answer,
          "No answer",
          answer && (confidence === null ? "Held: no surgery on screen" : `${percent(confidence)} confident`),
          segmentAt(model.footage, playhead.time_s)?.[2],
        )
      : !surgery.models.length && h("p", { class: "note" }, "No model has predicted this video yet."),
    model && toolsAt(model.tools, playhead.time_s),
  ];
}

/** The surgery is worth seeing without the model that the address names, but not with another in its place. */
function missingModel({ surgery, model }, name) {
  const advice = surgery.models.length ? " Click another model's name beside its ribbon to follow it." : "";
  return (
    name &&
    !model &&
    h("p", { class: "notice", role: "alert" }, `“${name}” has no predictions for this video.${advice}`)
  );
}

export async function surgeryView(parameters, signal) {
  const key = { dataset: parameters.get("dataset"), video: parameters.get("video") };
  const surgery = await getJson("review/api/surgery", key, { signal });
  const playhead = new Playhead(surgery.times_s, signal);
  const asked_s = Number(parameters.get("t"));
  if (!(asked_s >= 0 && asked_s <= surgery.duration_s)) throw new NotThere("t", parameters.get("t"), []);
  playhead.goTo(playhead.indexAt(asked_s));
  const speeds = SPEEDS.map(([speed]) => String(speed));
  playhead.speed = Number(chosen("speed", speeds, playhead.speed));
  const view = {
    key,
    surgery,
    playhead,
    draft: null,
    get model() {
      const name = parameters.get("model");
      return name ? surgery.models.find(isNamed(name)) : defaultModel(surgery.models);
    },
    colourOf: (name) => colouring(surgery.phases)(name),
  };
  const [now, time, labelFacts, phaseKey, missing] = [
    h("div", { class: "now" }),
    h("output"),
    h("span", { class: "toolbar" }),
    h("div"),
    h("div"),
  ];
  const picture = createPicture(view, parameters, signal);
  const why = createWhy(view, picture, signal);
  const disagreements = followDisagreements(view, signal, (found) => {
    tracks.drawDisagreements(found);
    drawNow();
  });
  const editor = createEditor(view, signal, () => {
    for (const redraw of [tracks.drawLabels, drawLabelFacts, disagreements.update, drawNow]) redraw();
  });
  const tracks = createTracks(view, { onDrag: editor.drag, onFocus: focus });

  function drawNow() {
    show(now, nowPanel(view, disagreements.found));
    show(time, h("b", {}, clock(playhead.time_s)), ` / ${duration(surgery.duration_s)}`);
  }
  function drawLabelFacts() {
    show(labelFacts, surgery.labels.split && badge(surgery.labels.split), provenance(surgery.labels));
    const marks = surgery.models.flatMap(({ footage }) => footage);
    show(phaseKey, legend(surgery.phases, marks));
  }
  function drawModel() {
    show(missing, missingModel(view, parameters.get("model")));
    why.element.hidden = !view.model;
    for (const redraw of [tracks.drawModels, editor.redraw, why.clear, disagreements.update, drawNow])
      redraw();
  }
  function focus(model) {
    note({ model: model.name });
    drawModel();
  }

  const labelled = () => (view.draft ?? surgery.labels.segments).filter(([, , phase]) => phase !== null);
  const boundaries = () =>
    (labelled().length ? labelled() : (view.model?.segments ?? [])).flatMap(([start_s, end_s]) => [
      start_s,
      end_s,
    ]);
  const moves = {
    frame: (steps) => playhead.step(playhead.index + steps),
    boundary: (direction) => playhead.jump(boundaries(), direction),
    disagreement: async (direction) => playhead.jump(await disagreements.starts(), direction),
  };
  const stepper = (name) =>
    h(
      "div",
      { class: "stepper" },
      button("‹", () => moves[name](-1), { "aria-label": `Previous ${name}` }),
      h("span", {}, name),
      button("›", () => moves[name](1), { "aria-label": `Next ${name}` }),
    );
  const play = button("Play", () => playhead.toggle(), { class: "play" });
  playhead.addEventListener("playing", () => {
    show(play, playhead.playing ? "Pause" : "Play");
    note({ t: playhead.time_s });
  });
  playhead.addEventListener("move", () => {
    noteOften({ t: playhead.time_s });
    drawNow();
  });
  listenToKeys(view, { ...moves, ...editor.actions, why: why.explain, zoom: tracks.zoomBy }, signal);
  // A bare name, or none, may mean another version by the time a colleague opens the address.
  if (view.model) note({ model: view.model.name });
  drawModel();
  drawLabelFacts();
  if (parameters.has("why")) why.explain();
  // The ribbons can be scrolled to the playhead only once they are on the page.
  const zoom = Number(parameters.get("zoom"));
  if (zoom > 1) requestAnimationFrame(() => signal.aborted || tracks.zoomBy(zoom));

  return [
    h(
      "div",
      { class: "toolbar" },
      h("h1", {}, key.video),
      badge(key.dataset),
      labelFacts,
      h("a", { href: link("compare", key) }, "Compare with the cohort"),
      picture.controls,
    ),
    missing,
    surgery.warnings.map((text) => h("p", { class: "notice" }, text)),
    h("div", { class: "stage surgery" }, picture.element, h("aside", { class: "card" }, now, why.element)),
    h(
      "section",
      { class: "card" },
      h(
        "div",
        { class: "toolbar" },
        play,
        time,
        choice("Speed", SPEEDS, playhead.speed, (speed) => note({ speed: (playhead.speed = speed) })),
        ["frame", "boundary", ...(surgery.models.length ? ["disagreement"] : [])].map(stepper),
        h(
          "div",
          { class: "stepper" },
          button("−", () => tracks.zoomBy(0.5), { "aria-label": "Zoom out" }),
          h("span", {}, "zoom"),
          button("+", () => tracks.zoomBy(2), { "aria-label": "Zoom in" }),
        ),
        editor.openers,
      ),
      editor.element,
      tracks.element,
      phaseKey,
    ),
    keyHelp(),
  ];
}
