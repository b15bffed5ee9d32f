// Where the draft and a newer version clash: the two outcomes side by side, for a choice.
import { clock, count, h } from "../charts/dom.js";
import { phaseChip } from "../charts/ribbons.js";
import { toDraft } from "./edits.js";
import { button } from "./states.js";

/** Two boundaries may lie within one second. */
const exactly = (time_s) =>
  clock(time_s) +
  ((time_s + 1e-6) % 1)
    .toFixed(3)
    .slice(1, 4)
    .replace(/\.?0*$/, "");

export function conflictsPanel(labelling, { surgery, playhead, colourOf }) {
  const { rival, choices } = labelling.state;
  const { conflicts } = labelling.merged();
  const sides = [
    ["ours", "Yours"],
    ["theirs", rival.corrected ? rival.author : "The label file"],
  ].map(([side, title]) => {
    const { segments } = labelling.merged(conflicts.map(() => side));
    return { side, title, outcome: toDraft(segments, surgery.duration_s) };
  });

  const line = ([start_s, end_s, phase, origin]) => [
    h("small", {}, `${exactly(start_s)}–${exactly(end_s)}`),
    phase === null
      ? h("span", {}, "Unlabelled")
      : h("span", {}, phaseChip(phase, colourOf), origin === "model" && h("small", {}, " model-made")),
  ];
  const option = ({ side, title, outcome }, [from_s, to_s], index) =>
    h(
      "label",
      { class: "side" },
      h("input", {
        type: "radio",
        name: `conflict-${index}`,
        checked: choices[index] === side,
        onchange: () => labelling.choose(index, side),
      }),
      h("b", {}, title),
      h("div", {}, outcome.filter(([start_s, end_s]) => start_s <= to_s && from_s <= end_s).map(line)),
    );
  const conflict = ([from_s, to_s], index) =>
    h(
      "fieldset",
      { class: "conflict" },
      h(
        "legend",
        {},
        `${exactly(from_s)}–${exactly(to_s)} `,
        button("Go there", () => playhead.step(playhead.indexFrom(from_s))),
      ),
      sides.map((side) => option(side, [from_s, to_s], index)),
    );

  const advice = conflicts.length
    ? `You both changed ${count(conflicts.length, "place")}: choose what to keep, then save. All other edits are merged.`
    : "Your edits no longer clash with it: save to merge the two.";
  return [
    h(
      "p",
      { class: "notice", role: "alert" },
      `Not saved yet. Version ${rival.version} was saved by ${rival.author} meanwhile. ${advice}`,
    ),
    conflicts.map(conflict),
  ];
}
