// "Why?": how the model weighs each phase at this moment, and what its answer rests on.
import { clock, h, percent, show } from "../charts/dom.js";
import { bars } from "../charts/ribbons.js";
import { getJson } from "./api.js";
import { evidenceView } from "./evidence.js";
import { note } from "./navigation.js";
import { button, load, loading } from "./states.js";
import { sceneOf } from "./viewer.js";

const ago = (seconds) => (seconds ? `${Number(seconds.toFixed(1))} s ago` : "now");

/** A row for each class, with a cell for each step of the window: the darker, the more it mattered. */
function importanceGrid(nodes, strongest) {
  const steps = [...new Set(nodes.map((node) => node.seconds_ago))].sort((a, b) => b - a);
  if (steps.length === 1)
    return bars(
      nodes.map((node) => [node.class_name, node.importance]),
      () => "var(--accent)",
    );
  const rows = [...Map.groupBy(nodes, (node) => node.class_name)].map(([name, members]) => {
    const cells = steps.map((seconds) => {
      const node = members.find((member) => member.seconds_ago === seconds);
      return h("i", {
        title: node && `${name}, ${ago(seconds)}: ${percent(node.importance)}`,
        style: node && { background: `rgb(23 55 94 / ${0.08 + (0.92 * node.importance) / strongest})` },
      });
    });
    return h("div", { class: "why-row" }, h("span", { title: name }, name), h("div", {}, cells));
  });
  const ends = [steps[0], steps.at(-1)].map((seconds) => h("small", {}, ago(seconds)));
  return h(
    "div",
    { class: "importance" },
    rows,
    h("div", { class: "why-row" }, h("span"), h("div", {}, ends)),
  );
}

function evidence({ explanation: { nodes, edges }, graph, classes }, picture) {
  if (!nodes.length)
    return h("p", { class: "note" }, "Nothing was segmented in the moments that this model looks at.");
  const strongest = nodes[0].importance || 1;
  const contacts = edges.filter((edge) => edge.class_a !== edge.class_b);
  const scene = sceneOf(graph, classes);
  if (scene) {
    for (const node of scene.nodes)
      node.weight =
        (nodes.find((n) => n.class_name === node.name && !n.seconds_ago)?.importance ?? 0) / strongest;
    for (const edge of scene.edges) {
      const same = (e) =>
        !e.seconds_ago_a && [e.class_a, e.class_b].every((name) => [edge.a, edge.b].includes(name));
      edge.weight = contacts.find(same)?.importance ?? 0;
    }
    picture.weigh(scene);
  }
  const [contact] = contacts;
  return [
    h(
      "p",
      {},
      ["Most telling: ", h("b", {}, nodes[0].class_name), `, ${ago(nodes[0].seconds_ago)}.`],
      contact &&
        ` Strongest contact: ${contact.class_a} with ${contact.class_b}, ${ago(contact.seconds_ago_a)}.`,
    ),
    importanceGrid(nodes, strongest),
    h("p", { class: "note" }, "Darker or larger means that it weighed more in this answer."),
  ];
}

export function createWhy(view, picture, signal) {
  const body = h("div", { class: "why-body" });
  let asking = null;

  function explain() {
    if (!view.model) return;
    view.playhead.pause();
    asking?.abort();
    asking = new AbortController();
    const options = { signal: AbortSignal.any([signal, asking.signal]) };
    const question = { ...view.key, model: view.model.name, time_s: view.playhead.time_s };
    const build = async () => {
      const answer = await getJson("review/api/why", question, options);
      if (!answer.probabilities)
        return h("p", { class: "note" }, "No surgery is on screen, so the model gives no answer here.");
      const ranked = answer.probabilities.sort((a, b) => b[1] - a[1]).slice(0, answer.evidence ? 3 : 5);
      return [
        h("h3", {}, `Why ${answer.phase} at ${clock(answer.time_s)}?`),
        answer.explanation ? evidence(answer, picture) : bars(ranked, view.colourOf),
        ranked[0][0] !== answer.phase &&
          h("p", { class: "note" }, "The model holds a phase until the case for a change is clear."),
        answer.evidence && evidenceView(answer.evidence, view, options.signal),
      ];
    };
    ask.hidden = true;
    note({ why: 1 });
    load(body, build, loading("Working it out…"));
  }

  function clear() {
    if (!asking) return;
    asking.abort();
    asking = null;
    ask.hidden = false;
    show(body);
    picture.weigh(null);
    note({ why: null });
  }

  const ask = button("Why?", explain);
  view.playhead.addEventListener("move", clear);
  return { element: h("div", { class: "why" }, ask, body), explain, clear };
}
