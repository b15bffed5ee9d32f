// The playhead's frame with the overlays that the address asks for, and their controls.
import { choice, clock, h, show } from "../charts/dom.js";
import { legend } from "../charts/ribbons.js";
import { getImage, getJson } from "./api.js";
import { chosen, note } from "./navigation.js";
import { HIDDEN } from "./reveal.js";
import { createViewer, latestOnly, sceneOf } from "./viewer.js";

export function createPicture({ surgery, playhead, reel, key }, parameters, signal) {
  const [viewer, classes] = [createViewer(), h("div", { class: "classes" })];
  const source = () => chosen("source", surgery.scenes);
  // Without a video, the masks are all there is to see.
  const ticked = (name) =>
    parameters.has(name) ? parameters.get(name) !== "0" : name === "masks" && !surgery.has_frames;
  /** What is on screen, which lags the playhead while a frame loads. */
  let shown = { time_s: null, scene: null, message: null };
  /** The scene graph with an explanation's weights. It belongs to the playhead's frame. */
  let weighed = null;

  function mark() {
    // A video that is playing is always a frame or two ahead of its picture.
    const slack_s = playhead.playing && playhead.exact_s !== null ? 0.25 : 0;
    const behind = shown.time_s === null || Math.abs(shown.time_s - playhead.time_s) > slack_s;
    const old = shown.time_s === null ? "" : ` This picture is from ${clock(shown.time_s)}.`;
    viewer.element.setAttribute("aria-busy", behind);
    viewer.say(behind ? `Loading…${old}` : shown.message);
    viewer.drawGraph((!behind && weighed) || shown.scene);
  }

  function blankBecause({ has_frames, scenes }) {
    if (has_frames) return "There is no frame at this moment.";
    return `This surgery was loaded without its video.${scenes.length ? " Tick Masks to see them." : ""}`;
  }

  async function drawFrame(time_s) {
    const image = await reel.imageAt(time_s, playhead.playing);
    if (image === undefined) return;
    shown = { time_s, scene: null, message: !image && HIDDEN };
    viewer.draw(image);
    viewer.element.dataset.frame = surgery.frame_indexes[playhead.indexAt(time_s)];
    show(classes);
    mark();
  }

  async function drawSample() {
    const [{ index, time_s }, scenes] = [playhead, source()];
    const frame_index = surgery.frame_indexes[index];
    const get = (wanted, fetcher, path, source) =>
      wanted ? fetcher(`review/api/${path}`, { ...key, frame_index, source }, { signal }) : null;
    const masks = ticked("masks") && scenes?.has_masks;
    try {
      const [image, mask, graph] = await Promise.all([
        get(surgery.has_frames, getImage, "frame"),
        get(masks, getImage, "mask", scenes?.name),
        get(ticked("graph") && scenes?.has_graphs, getJson, "graph", scenes?.name),
      ]);
      const scene = sceneOf(graph, scenes?.classes);
      shown = { time_s, scene, message: !image && !mask && !graph && blankBecause(surgery) };
      if (image?.isHidden) shown.message = HIDDEN;
      viewer.draw(image, mask, scene);
      viewer.element.dataset.frame = frame_index;
    } catch (error) {
      shown = { time_s, scene: null, message: error.message };
      viewer.draw();
    }
    show(classes, masks && legend(scenes.classes));
    mark();
  }

  const fetchPicture = latestOnly(() => (playhead.exact_s === null ? drawSample() : drawFrame(playhead.exact_s)));
  const hasOverlay = () => surgery.scenes.length > 0 && (ticked("masks") || ticked("graph"));

  function change(changes) {
    note(changes);
    if ((playhead.keepsToSamples = hasOverlay())) playhead.goTo(playhead.index);
    fetchPicture();
  }
  const toggle = (text, name, has) =>
    surgery.scenes.some((scene) => scene[has]) &&
    h(
      "label",
      { class: "field" },
      h("input", {
        type: "checkbox",
        checked: ticked(name),
        onchange: ({ target }) => change({ [name]: Number(target.checked) }),
      }),
      text,
    );
  const sources = surgery.scenes.map(({ name }) => [name, name === "ground_truth" ? "ground truth" : name]);
  const selected = source()?.name;
  const controls = h(
    "div",
    { class: "toolbar push" },
    toggle("Masks", "masks", "has_masks"),
    toggle("Scene graph", "graph", "has_graphs"),
    sources.length > 1 && choice("from", sources, selected, (name) => change({ source: name })),
  );

  function follow() {
    mark();
    fetchPicture();
  }
  playhead.addEventListener("move", follow);
  // Playing may begin on a frame whose second has been dropped, or never fetched.
  playhead.addEventListener("playing", () => playhead.exact_s !== null && follow());
  if ((playhead.keepsToSamples = hasOverlay())) playhead.goTo(playhead.index);
  addEventListener("reveal", follow, { signal });
  follow();
  return {
    element: h("div", { class: "viewer-with-legend" }, viewer.element, classes),
    controls,
    weigh(scene) {
      weighed = scene;
      mark();
    },
  };
}
