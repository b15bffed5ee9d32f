// What a temporal model's answer rests on: each clue was taken away, and the model was run again.
import { clock, h, percent } from "../charts/dom.js";
import { still } from "./stills.js";

const nameOf = (clue) => clue.tool ?? "The rest of the picture";

function sentence({ time_s, phase, confidence }, clue) {
  const ago_s = time_s - clue.last_seen_s;
  const when = clue.last_seen_s === null ? "" : ago_s ? `, last in view ${clock(ago_s)} ago` : ", in view now";
  const { without } = clue;
  const [before, after] = [confidence, without.confidence].map((p) => percent(p, p > 0.99 ? 2 : 0));
  const outcome =
    without.most_probable === phase
      ? `${before} would fall to ${after}`
      : `the model would favour ${without.most_probable}`;
  return h("p", {}, "Most telling: ", h("b", {}, nameOf(clue)), `${when}. Without it, ${outcome}.`);
}

function grid(clues) {
  const effects = clues.flatMap((clue) => [clue.without, ...clue.periods.map((period) => period.without)]);
  const strongest = Math.max(1, ...effects.map((effect) => Math.abs(effect?.weight ?? 0)));
  const cell = (clue, name, effect, kind) => {
    const colour = effect?.weight < 0 ? "179 48 31" : "23 55 94";
    return h("i", {
      class: kind,
      title: effect && `${nameOf(clue)}, ${name}: ${percent(effect.confidence, 1)} without it`,
      style: effect && { background: `rgb(${colour} / ${0.07 + (0.93 * Math.abs(effect.weight)) / strongest})` },
    });
  };
  const row = (name, cells) => h("div", { class: "why-row" }, h("span", { title: name }, name), h("div", {}, cells));
  const periods = clues[0].periods.map(({ name }) => h("small", {}, name.replace(" ago", "")));
  return h(
    "div",
    { class: "evidence" },
    clues.map((clue) =>
      row(nameOf(clue), [
        clue.periods.map(({ name, without }) => cell(clue, name, without)),
        cell(clue, "at any time", clue.without, "total"),
      ]),
    ),
    row("How long ago", [periods, h("small", { class: "total" }, "all")]),
  );
}

export function evidenceView(evidence, view, signal) {
  const { clues } = evidence;
  if (!clues.length) return h("p", { class: "note" }, "No tool has been in view yet.");
  const sighting = ({ tool, sighting: { time_s, frame_index, boxes } }) =>
    still(
      { ...view.key, frame_index },
      [h("b", {}, tool), ` ${clock(time_s)}`],
      { onclick: () => view.playhead.step(view.playhead.indexAt(time_s)) },
      signal,
      boxes,
    );
  const located = clues.filter((clue) => clue.sighting?.boxes.length);
  return [
    clues[0].without.weight > 0
      ? sentence(evidence, clues[0])
      : h("p", {}, "No single clue speaks for it. It may rest on the time, or on tools that are yet to come."),
    located.length > 0 && h("div", { class: "moments" }, located.map(sighting)),
    grid(clues),
    h("p", { class: "note" }, "Blue speaks for this phase and red against it. Darker weighs more."),
  ];
}
