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
    nodes: graph.class_ids.map((id, index) => ({ ...classes[id], x: graph.xs[index], y: graph.ys[index] })),
    edges: graph.edges_a.map((id, index) => ({ a: classes[id].name, b: classes[graph.edges_b[index]].name })),
  };

const HEIGHT = 400;

/** Nodes are {name, colour, x, y} with x and y from 0 to 1, and edges {a, b} by name. Either may have a `weight`. */
function graphShapes({ nodes, edges }, width) {
  const places = new Map();
  // Nested shapes such as pupil, iris and cornea share a centre, so each is moved clear of those before it.
  for (const node of nodes) {
    const place = [node.x * width, node.y * HEIGHT];
    const near = ([x, y]) => Math.abs(x - place[0]) < 80 && Math.abs(y - place[1]) < 26;
    const step = place[1] > 0.6 * HEIGHT ? -14 : 14;
    while ([...places.values()].some(near)) [place[0], place[1]] = [place[0] - 6, place[1] + step];
    places.set(node.name, place);
  }
  const lines = edges.map(({ a, b, weight }) => {
    const [[x1, y1], [x2, y2]] = [places.get(a), places.get(b)];
    return svg("line", { x1, y1, x2, y2, "stroke-width": 1.2 + 4 * (weight ?? 0), opacity: 0.3 + 0.7 * (weight ?? 0.7) });
  });
  const dots = nodes.map(({ name, colour, weight }) => {
    const [cx, cy] = places.get(name);
    const r = weight === undefined ? 7 : 4 + 13 * weight;
    const side = cx > 0.75 * width ? -1 : 1;
    return [
      svg("circle", { cx, cy, r, fill: colour }),
      svg("text", { x: cx + side * (r + 4), y: cy + 4, "text-anchor": side < 0 ? "end" : "start" }, name),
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
