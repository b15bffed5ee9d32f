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
    nodes: graph.class_ids.map((id, index) => ({ ...classes[id], place: graph.places[index] })),
    edges: graph.edges_a.map((id, index) => ({ a: classes[id].name, b: classes[graph.edges_b[index]].name })),
  };

const HEIGHT = 400;

/** Nodes are {name, colour, place}, and edges {a, b} by name. Either may have a `weight`. */
function graphShapes({ nodes, edges }, width) {
  const places = new Map(nodes.map(({ name, place: [x, y] }) => [name, [x * width, y * HEIGHT]]));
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
  const dots = nodes.map(({ name, colour, weight }) => {
    const [cx, cy] = places.get(name);
    const r = weight === undefined ? 7 : 4 + 11 * weight ** 2;
    const anchor = cx < 0.15 * width ? "start" : cx > 0.85 * width ? "end" : "middle";
    return [
      svg("circle", { cx, cy, r, fill: colour }),
      svg("text", { x: cx, y: cy > 40 ? cy - r - 6 : cy + r + 15, "text-anchor": anchor }, name),
    ];
  });
  return [lines, dots];
}

export function createViewer() {
  const [frame, mask] = [h("canvas", { class: "frame" }), h("canvas", { class: "mask" })];
  const [graph, message] = [svg("svg", { class: "graph" }), h("p", { role: "status" })];
  const element = h("div", { class: "viewer" }, frame, mask, graph, message);
  const viewer = {
    element,
    say: (text) => show(message, text),
    drawGraph(scene) {
      const width = HEIGHT * (frame.height ? frame.width / frame.height : 16 / 9);
      graph.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
      show(graph, scene && graphShapes(scene, width));
    },
    draw(image, maskImage, scene) {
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
