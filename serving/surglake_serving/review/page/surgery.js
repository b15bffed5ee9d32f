// One surgery: the picture, what the labels and each model say now, and the ribbons.
import { badge, choice, clock, h, offlineBadge, percent, show } from "../charts/dom.js";
import { colouring, legend, phaseChip, segmentAt } from "../charts/ribbons.js";
import { getImage, getJson } from "./api.js";
import { createEditor } from "./editor.js";
import { disagreements } from "./edits.js";
import { keyHelp, listenToKeys } from "./keys.js";
import { link, note } from "./navigation.js";
import { lastAtOrBefore, Playhead } from "./playhead.js";
import { button } from "./states.js";
import { createTracks } from "./tracks.js";
import { createViewer, latestOnly, sceneOf } from "./viewer.js";
import { createWhy } from "./why.js";

const SPEEDS = [1, 4, 16, 60].map((speed) => [speed, `${speed}×`]);

/** Keeps the viewer on the playhead's frame. Returns the overlay controls and a way to redraw. */
function followWithPicture({ surgery, playhead, key }, viewer, signal) {
  const overlay = {
    masks: !surgery.has_frames && surgery.scenes.length > 0,
    graph: false,
    source: surgery.scenes[0],
  };
  const classes = h("div", { class: "classes" });
  viewer.element.append(classes);
  const redraw = latestOnly(async () => {
    const frame_index = surgery.frame_indexes[playhead.index];
    const get = (wanted, fetcher, path, source) =>
      wanted ? fetcher(`review/api/${path}`, { ...key, frame_index, source }, { signal }) : null;
    const { source } = overlay;
    try {
      const [image, mask, graph] = await Promise.all([
        get(surgery.has_frames, getImage, "frame"),
        get(overlay.masks && source.has_masks, getImage, "mask", source?.name),
        get(overlay.graph && source.has_graphs, getJson, "graph", source?.name),
      ]);
      viewer.draw(image, mask, sceneOf(graph, source?.classes));
      if (!image && !mask && !graph)
        viewer.say(
          surgery.has_frames
            ? "There is no frame at this moment."
            : "This surgery was loaded without its video.",
        );
      viewer.element.dataset.frame = frame_index;
    } catch (error) {
      viewer.draw();
      viewer.say(error.message);
    }
  });
  const change = (changes) => {
    Object.assign(overlay, changes);
    show(classes, overlay.masks && legend(overlay.source.classes));
    redraw();
  };
  const toggle = (text, name, has) =>
    surgery.scenes.some((scene) => scene[has]) &&
    h(
      "label",
      { class: "field" },
      h("input", {
        type: "checkbox",
        checked: overlay[name],
        onchange: (e) => change({ [name]: e.target.checked }),
      }),
      text,
    );
  const sources = surgery.scenes.map((scene) => [scene, scene.name.replace("_", " ")]);
  playhead.addEventListener("move", redraw);
  viewer.say("Loading…");
  change({});
  const toggles = [toggle("Masks", "masks", "has_masks"), toggle("Scene graph", "graph", "has_graphs")];
  const from = sources.length > 1 && choice("from", sources, overlay.source, (source) => change({ source }));
  return [h("div", { class: "toolbar push" }, toggles, from), redraw];
}

function nowPanel({ surgery, playhead, model, draft, colourOf }) {
  const [, , label, origin] = segmentAt(draft ?? surgery.labels.segments, playhead.time_s) ?? [];
  const answer = model && segmentAt(model.segments, playhead.time_s)?.[2];
  const differs = answer && label && answer !== label;
  const reading = (title, phase, otherwise) =>
    h(
      "div",
      { class: "reading" },
      h("small", {}, title),
      phase ? phaseChip(phase, colourOf) : h("span", {}, otherwise),
    );
  return [
    reading(
      [origin === "model" ? "Label (model-made)" : "Label", differs && badge("model disagrees", "warn")],
      label,
      "Unlabelled",
    ),
    model
      ? reading(
          [
            h("span", {}, model.name),
            offlineBadge(model.offline),
            answer &&
              h(
                "span",
                {},
                `${percent(model.confidences[lastAtOrBefore(model.times_s, playhead.time_s)])} confident`,
              ),
          ],
          answer,
          "No answer",
        )
      : h("p", { class: "note" }, "No model has predicted this video yet."),
  ];
}

function provenance({ version, author, labelled_at }) {
  const when = new Date(labelled_at).toLocaleDateString(undefined, { dateStyle: "medium" });
  return version > 0 && h("small", {}, `Labels: version ${version}${author ? `, ${author}` : ""}, ${when}`);
}

export async function surgeryView(parameters, signal) {
  const key = { dataset: parameters.get("dataset"), video: parameters.get("video") };
  const surgery = await getJson("review/api/surgery", key, { signal });
  const playhead = new Playhead(surgery.times_s, signal);
  playhead.goTo(playhead.indexAt(Number(parameters.get("t"))));
  const view = {
    key,
    surgery,
    playhead,
    draft: null,
    model: surgery.models.find(({ name }) => name === parameters.get("model")) ?? surgery.models[0],
    colourOf: (name) => colouring(surgery.phases)(name),
    addPhase(name) {
      if (surgery.phases.some((phase) => phase.name === name)) return;
      surgery.phases.push({ name, colour: surgery.palette[surgery.phases.length % surgery.palette.length] });
    },
  };
  const [now, time, labelFacts, phaseKey] = [
    h("div", { class: "now" }),
    h("output"),
    h("span", { class: "toolbar" }),
    h("div"),
  ];
  const viewer = createViewer();
  const [overlays, redrawPicture] = followWithPicture(view, viewer, signal);
  const why = createWhy(view, viewer, signal, redrawPicture);
  const editor = createEditor(view, signal, () => (tracks.drawLabels(), drawLabelFacts(), drawNow()));
  const tracks = createTracks(view, { onDrag: editor.drag, onFocus: focus });

  let noting;
  function drawNow() {
    show(now, nowPanel(view));
    show(time, h("b", {}, clock(playhead.time_s)), ` / ${clock(surgery.duration_s)}`);
    // Browsers limit how often the address may change.
    clearTimeout(noting);
    const here = location.hash;
    noting = setTimeout(
      () => location.hash === here && note({ ...key, model: view.model?.name, t: playhead.time_s }),
      200,
    );
  }
  function drawLabelFacts() {
    show(labelFacts, surgery.labels.split && badge(surgery.labels.split), provenance(surgery.labels));
    show(phaseKey, legend(surgery.phases));
  }
  function focus(model) {
    view.model = model;
    for (const redraw of [tracks.drawModels, editor.redraw, why.clear, drawNow]) redraw();
  }

  const labelled = () => (view.draft ?? surgery.labels.segments).filter(([, , phase]) => phase !== null);
  const reference = () =>
    labelled().length ? labelled() : (surgery.models.find((m) => m !== view.model)?.segments ?? []);
  const boundaries = () =>
    (labelled().length ? labelled() : (view.model?.segments ?? [])).flatMap(([start_s, end_s]) => [
      start_s,
      end_s,
    ]);
  const moves = {
    frame: (steps) => playhead.step(playhead.index + steps),
    boundary: (direction) => playhead.jump(boundaries(), direction),
    disagreement: (direction) =>
      playhead.jump(disagreements(reference(), view.model?.segments ?? []), direction),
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
  playhead.addEventListener("playing", () => show(play, playhead.playing ? "Pause" : "Play"));
  playhead.addEventListener("move", drawNow);
  listenToKeys(view, { ...moves, ...editor.actions, why: why.explain, zoom: tracks.zoomBy }, signal);
  drawNow();
  drawLabelFacts();

  return [
    h(
      "div",
      { class: "toolbar" },
      h("h1", {}, key.video),
      badge(key.dataset),
      labelFacts,
      h("a", { href: link("compare", key) }, "Compare with the cohort"),
      overlays,
    ),
    surgery.warnings.map((text) => h("p", { class: "notice" }, text)),
    h("div", { class: "stage surgery" }, viewer.element, h("aside", { class: "card" }, now, why.element)),
    h(
      "section",
      { class: "card" },
      h(
        "div",
        { class: "toolbar" },
        play,
        time,
        choice("Speed", SPEEDS, playhead.speed, (speed) => (playhead.speed = speed)),
        ["frame", "boundary", ...(view.model ? ["disagreement"] : [])].map(stepper),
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
