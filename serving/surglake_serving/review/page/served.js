// What the Upload and Live views share: the models being served, and a timeline that is still growing.
import { h } from "../charts/dom.js";
import { colouring, lane, legend, ribbon, timeAxis } from "../charts/ribbons.js";
import { getJson } from "./api.js";
import { empty } from "./states.js";

export const noModel = () =>
  empty(
    "No model is being served",
    "Train one with surglake fit, then start the server with it:",
    "surglake serve --model MODEL",
  );

/** The served models, and a function that gives a list of phase names their colours. */
export async function servedModels(signal) {
  const [models, palette] = await Promise.all(
    ["v1/models", "review/api/palette"].map((path) => getJson(path, {}, { signal })),
  );
  return [models, (names) => names.map((name, index) => ({ name, colour: palette[index % palette.length] }))];
}

export function growingTimeline(name, segments, duration_s, phases) {
  const parts = segments.map(({ start_s, end_s, phase }) => [start_s, end_s, phase]);
  const lanes = [
    lane(h("span", { title: name }, name), ribbon(parts, duration_s, colouring(phases))),
    lane("", timeAxis(duration_s)),
  ];
  return [h("div", {}, lanes), legend(phases)];
}
