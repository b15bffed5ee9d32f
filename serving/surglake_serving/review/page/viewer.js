// A frame, with its mask and scene graph drawn over it.
import { h, show, svg } from "../charts/dom.js";

export function paint(canvas, image) {
  Object.assign(canvas, { width: image?.width ?? 0, height: image?.height ?? 0 });
  if (image) canvas.getContext("2d").drawImage(image, 0, 0);
  image?.close();
  return canvas;
}

/** A row of `scene_graphs`, with its classes named and coloured. */
export const sceneOf = (graph, classes) =>
  graph && {
    width: graph.width,
    height: graph.height,
    nodes: graph.class_ids.map((id, index) => ({ ...classes[id], place: graph.places[index] })),
    edges: graph.edges_a.map((id, index) => ({ a: classes[id].name, b: classes[graph.edges_b[index]].name })),
  };

/** Nodes are {name, colour, place}, and edges {a, b} by name. Either may have a `weight`. */
function graphShapes({ nodes, edges }) {
  const places = new Map(nodes.map(({ name, place }) => [name, place.map((share) => `${100 * share}%`)]));
  const lines = edges.map(({ a, b, weight }) => {
    const [[x1, y1], [x2, y2]] = [places.get(a), places.get(b)];
    return svg("line", {
      x1,
      y1,
      x2,
      y2,
      "stroke-width": 1.2 + 3 * (weight ?? 0) ** 2,
      opacity: 0.3 + 0.7 * (weight ?? 0.7),
    });
  });
  const dots = nodes.map(({ name, colour, weight, place: [across, down] }) => {
    const [x, y] = places.get(name);
    const r = weight === undefined ? 7 : 4 + 11 * weight ** 2;
    const anchor = across < 0.15 ? "start" : across > 0.85 ? "end" : "middle";
    return [
      svg("circle", { cx: x, cy: y, r, fill: colour }),
      svg("text", { x, y, dy: down > 0.15 ? -r - 6 : r + 15, "text-anchor": anchor }, name),
    ];
  });
  return [lines, dots];
}

export function createViewer() {
  const [frame, mask] = [h("canvas", { class: "frame" }), h("canvas", { class: "mask" })];
  const [graph, message] = [svg("svg", { class: "graph" }), h("p", { role: "status" })];
  const layers = h("div", { class: "layers" }, frame, mask, graph);
  const viewer = {
    element: h("div", { class: "viewer" }, layers, message),
    say: (text) => show(message, text),
    drawShapes: (shapes) => show(graph, shapes),
    drawGraph: (scene) => show(graph, scene && graphShapes(scene)),
    draw(image, maskImage, scene) {
      const { width, height } = image || maskImage || scene || { width: 16, height: 9 };
      layers.style.setProperty("--aspect", width / height);
      paint(frame, image);
      paint(mask, maskImage);
      viewer.drawGraph(scene);
      viewer.say(null);
    },
  };
  return viewer;
}

/** Wrap `work` so that one call runs at a time, and of those that arrive meanwhile only the last. */
export function latestOnly(work) {
  let [running, again] = [false, false];
  return async function run() {
    if (running) return void (again = true);
    running = true;
    await work().finally(() => (running = false));
    if (!again) return;
    again = false;
    await run();
  };
}
