// One surgery: the picture, what the labels and each model say now, and the ribbons.
import { badge, h, percent, show } from "../charts/dom.js";
import { colouring, footageChip, legend, phaseChip, segmentAt } from "../charts/ribbons.js";
import { createAnnotators } from "./annotators.js";
import { getJson } from "./api.js";
import { authorField, authorName } from "./author.js";
import { defaultModel, modelBadges } from "./datasets.js";
import { followDisagreements } from "./disagreements.js";
import { createEditor } from "./editor.js";
import { keyHelp, listenToKeys } from "./keys.js";
import { isNamed, link, note, noteOften, NotThere, redraw } from "./navigation.js";
import { flush } from "./outbox.js";
import { createPicture } from "./picture.js";
import { lastAtOrBefore, Playhead } from "./playhead.js";
import { Reel } from "./reel.js";
import { reportButton } from "./report.js";
import { createSimilar } from "./similar.js";
import { splitChoice } from "./split.js";
import { createTimestamps } from "./timestamps.js";
import { toolLegend, toolsAt } from "./tools.js";
import { createTracks } from "./tracks.js";
import { createTransport } from "./transport.js";
import { provenance } from "./versions.js";
import { createWhy } from "./why.js";

function nowPanel({ surgery, playhead, model, draft, colourOf, isBlind }, disagreements) {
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
      : !surgery.models.length && !isBlind && h("p", { class: "note" }, "No model has predicted this video yet."),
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

const askName = () =>
  h(
    "form",
    { class: "state", onsubmit: (event) => (event.preventDefault(), redraw()) },
    h("h2", {}, "Whose labels will these be?"),
    h("div", { class: "toolbar" }, authorField(), h("button", { class: "primary" }, "Continue")),
  );

export async function surgeryView(parameters, signal) {
  const key = { dataset: parameters.get("dataset"), video: parameters.get("video") };
  const isBlind = parameters.has("blind");
  const annotator = isBlind ? authorName() : null;
  if (annotator === "") return askName();
  await flush();
  const surgery = await getJson("review/api/surgery", { ...key, annotator }, { signal });
  const reel = surgery.playback_fps && new Reel(key, surgery, signal);
  const playhead = new Playhead(surgery.times_s, reel, signal);
  const asked_s = Number(parameters.get("t"));
  if (!(asked_s >= 0 && asked_s <= surgery.duration_s)) throw new NotThere("t", parameters.get("t"), []);
  playhead.seek(asked_s);
  const view = {
    key,
    surgery,
    playhead,
    reel,
    isBlind,
    annotator,
    draft: null,
    get model() {
      const name = parameters.get("model");
      return name ? surgery.models.find(isNamed(name)) : defaultModel(surgery.models);
    },
    colourOf: (name) => colouring(surgery.phases)(name),
  };
  const [now, labelFacts, phaseKey, missing] = [
    h("div", { class: "now" }),
    h("span", { class: "toolbar" }),
    h("div", { class: "keys-to-ribbons" }),
    h("div"),
  ];
  const tagLink = surgery.has_frames && surgery.tools.length > 0 && h("a", { "data-needs": "label" }, "Tag this frame's tools");
  const picture = createPicture(view, parameters, signal);
  const why = createWhy(view, picture, signal);
  const similar = surgery.has_frames && !isBlind && createSimilar(view, signal);
  const disagreements = followDisagreements(view, signal, (found) => {
    tracks.drawDisagreements(found);
    drawNow();
  });
  const timestamps = createTimestamps(view, parameters, signal, moved);
  const annotators = createAnnotators(view, parameters, signal, () => editor.redraw());
  const editor = createEditor(view, signal, !isBlind && [annotators.toggle, timestamps.opener], () => {
    for (const redraw of [tracks.drawLabels, drawLabelFacts, disagreements.update, drawNow]) redraw();
  });
  const lanes = [timestamps.lane, annotators.lanes];
  const tracks = createTracks(view, { onDrag: editor.drag, onFocus: focus, lanes });
  const split = splitChoice(key, () => surgery.labels.split, moved);

  function moved(to) {
    surgery.labels.split = to;
    drawLabelFacts();
  }
  function drawNow() {
    show(now, nowPanel(view, disagreements.found));
    if (tagLink) tagLink.href = link("label", { ...key, task: "tools", t: surgery.times_s[playhead.index] });
  }
  function drawLabelFacts() {
    const blindness = badge(`blind, as ${annotator}`, "warn", "Nobody else's labels are shown, and no model's");
    show(labelFacts, isBlind ? blindness : [split.element, provenance(surgery.labels)]);
    const marks = surgery.models.flatMap(({ footage }) => footage);
    show(phaseKey, legend(surgery.phases, marks), toolLegend(surgery.tools, view.model?.tools));
    split.draw();
    timestamps.draw();
  }
  function drawModel() {
    show(missing, missingModel(view, parameters.get("model")));
    why.element.hidden = !view.model;
    for (const redraw of [tracks.drawModels, annotators.draw, editor.redraw, why.clear, disagreements.update])
      redraw();
    drawLabelFacts();
    drawNow();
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
    fine: (steps) => playhead.stepFrames(steps),
    frame: (steps) => playhead.stepSamples(steps),
    boundary: (direction) => playhead.jump(boundaries(), direction),
    async disagreement(direction) {
      const disputed_s = view.showsAnnotators ? surgery.disputes.map(([start_s]) => start_s) : [];
      playhead.jump(disputed_s.length ? disputed_s : await disagreements.starts(), direction);
    },
    zoom: tracks.zoomBy,
  };
  const transport = createTransport(view, moves);
  playhead.addEventListener("playing", () => note({ t: playhead.time_s }));
  playhead.addEventListener("move", () => {
    noteOften({ t: playhead.time_s });
    drawNow();
  });
  listenToKeys(view, { ...moves, ...editor.actions, why: why.explain, mark: timestamps.mark }, signal);
  // A bare name, or none, may mean another version by the time a colleague opens the address.
  if (view.model) note({ model: view.model.name });
  drawModel();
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
      !isBlind && h("a", { href: link("compare", key) }, "Compare with the cohort"),
      !isBlind && reportButton(key),
      picture.controls,
    ),
    missing,
    surgery.warnings.map((text) => h("p", { class: "notice" }, text)),
    h("div", { class: "stage surgery" }, picture.element, h("aside", { class: "card" }, timestamps.bar, now, tagLink, why.element, similar)),
    h(
      "section",
      { class: "card" },
      h("div", { class: "toolbar" }, transport.controls, editor.openers),
      transport.trouble,
      editor.element,
      tracks.element,
      phaseKey,
    ),
    annotators.panel,
    keyHelp(),
  ];
}
