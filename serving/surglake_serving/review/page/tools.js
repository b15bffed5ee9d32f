// The tools that a model sees. A surgery gives them as [name, stretches], and a stream as scores by name.
import { h, percent } from "../charts/dom.js";
import { lane, ribbon, segmentAt } from "../charts/ribbons.js";

const COLOUR = "#17375e";
const IN_VIEW = 0.5;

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

export const toolLanes = (tools, duration_s) =>
  h(
    "div",
    { class: "tool-lanes" },
    tools?.map(([name, stretches]) => {
      const pieces = stretches.map((stretch) => [...stretch, name]);
      return lane(
        h("span", { class: "note", title: name }, name),
        ribbon(pieces, duration_s, () => COLOUR, { thin: true }),
      );
    }),
  );
