// Tools in view. A model's come from a surgery as [name, stretches], and from a stream as scores by name.
import { clock, h, percent } from "../charts/dom.js";
import { along, lane, ribbon, segmentAt } from "../charts/ribbons.js";

const [PREDICTED, LABELLED] = ["#17375e", "#2b9a6b"];
export const IN_VIEW = 0.5;

const toolReading = (names) =>
  h(
    "div",
    { class: "reading tools" },
    h("small", {}, "Tools in view"),
    h("span", {}, names.join(", ") || "None"),
  );

/** Null is not "none": it stands for predictions that were stored without their tools. */
export function toolsAt(tools, time_s) {
  if (tools === null)
    return h("p", { class: "note" }, "These predictions were stored without tools: predict the dataset again.");
  const seen = tools.filter(([, stretches]) => segmentAt(stretches, time_s));
  return tools.length > 0 && toolReading(seen.map(([name]) => name));
}

export const liveTools = (scores) =>
  scores &&
  toolReading(
    Object.entries(scores)
      .filter(([, score]) => score > IN_VIEW)
      .map(([name, score]) => `${name} ${percent(score)}`),
  );

/** `given` are people's: [{name, labels, tags}], with null labels where there are none. `predicted` may be missing. */
export function toolLanes(given, predicted, duration_s) {
  const [people, model] = [new Map(given.map((tool) => [tool.name, tool])), new Map(predicted)];
  const isKnown = ({ labels, tags }) => labels !== null || tags.length > 0;
  const names = new Set([...given.filter((tool) => isKnown(tool) || model.has(tool.name)).map(({ name }) => name), ...model.keys()]);
  const track = (name) => {
    const stretches = (found, kind, colour) => {
      const element = found && ribbon(found.map((stretch) => [...stretch, name]), duration_s, () => colour, { thin: true });
      element?.classList.add(kind);
      return element;
    };
    const tag = ([time_s, present]) =>
      h("i", {
        class: present ? "tag present" : "tag",
        title: `${present ? "" : "No "}${name}  ${clock(time_s)}`,
        style: { left: along(time_s, duration_s) },
      });
    return h(
      "div",
      { class: "tool-track" },
      stretches(people.get(name)?.labels, "labelled", LABELLED),
      stretches(model.get(name), "predicted", PREDICTED),
      people.get(name)?.tags.map(tag),
    );
  };
  return h(
    "div",
    { class: "tool-lanes" },
    [...names].map((name) => lane(h("span", { class: "note", title: name }, name), track(name))),
  );
}

/** What the marks of `toolLanes` mean. */
export function toolLegend(given, predicted) {
  const swatch = (colour, text) => h("span", { class: "phase" }, h("i", { style: { background: colour } }), text);
  const isTagged = given.some(({ tags }) => tags.length > 0);
  const keys = [
    given.some(({ labels }) => labels) && swatch(LABELLED, "labelled"),
    predicted?.length > 0 && swatch(PREDICTED, "seen by the model"),
    isTagged && h("span", {}, h("i", { class: "tag present" }), "tagged as in view"),
    isTagged && h("span", {}, h("i", { class: "tag" }), "tagged as not"),
  ].filter(Boolean);
  return keys.length > 0 && h("div", { class: "legend tool-legend" }, h("span", { class: "note" }, "Tools:"), keys);
}
