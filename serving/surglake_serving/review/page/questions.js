// What the queue can ask of a frame. `open(shown, viewer, answer)` draws the question and returns its keys.
import { h, percent, show, svg } from "../charts/dom.js";
import { colouring, phaseChip } from "../charts/ribbons.js";
import { keyOf } from "./keys.js";
import { button } from "./states.js";
import { IN_VIEW } from "./tools.js";

/** A guess this close to even is pointed out, so that it is not accepted out of habit. */
const isDoubtful = (score) => score > 0.2 && score < 0.8;

/** One of a list of phases or tools, with its key. */
export const option = (index, name, remark, onclick, attributes) =>
  button([h("kbd", {}, keyOf(index)), h("span", {}, name), h("small", {}, remark)], onclick, attributes);

function patchShapes(name, boxes) {
  const share = (value) => `${100 * value}%`;
  const [left, top] = boxes[0];
  return [
    boxes.map(([left, top, right, bottom]) =>
      svg("rect", { x: share(left), y: share(top), width: share(right - left), height: share(bottom - top) }),
    ),
    svg("text", { x: share(left), y: share(top), dy: top > 0.05 ? -5 : 16, "text-anchor": left > 0.85 && "end" }, name),
  ];
}

export function toolsQuestion({ tools }) {
  const names = tools.map(([name]) => name);
  const element = h("div", { class: "options" });
  let showsPatches = true;

  function open({ item, frame, guess }, viewer, answer) {
    const scores = new Map(Object.entries(guess?.scores ?? {}));
    const said = new Map(Object.entries(item.answer?.tools ?? frame.tags));
    const ticked = new Set(names.filter((name) => said.get(name) ?? scores.get(name) > IN_VIEW));
    const toggle = (name) => (ticked.delete(name) || ticked.add(name), draw());
    function draw() {
      show(
        element,
        names.map((name, index) =>
          option(index, name, scores.has(name) && percent(scores.get(name)), () => toggle(name), {
            "aria-pressed": String(ticked.has(name)),
            class: isDoubtful(scores.get(name)) && "doubtful",
          }),
        ),
      );
      const marked = Object.entries(guess?.patches ?? {}).filter(
        ([name, boxes]) => showsPatches && boxes.length && (ticked.has(name) || isDoubtful(scores.get(name))),
      );
      viewer.drawShapes(marked.map((pair) => svg("g", { class: ticked.has(pair[0]) ? "patch" : "patch doubtful" }, patchShapes(...pair))));
    }
    draw();
    return {
      choose: (index) => index < names.length && toggle(names[index]),
      accept: () => answer({ tools: Object.fromEntries(names.map((name) => [name, ticked.has(name)])) }),
      x: () => ((showsPatches = !showsPatches), draw()),
    };
  }

  return {
    title: "Which tools are in view?",
    path: "tags",
    guessAt: "tools",
    help: [["X", "hide or show where the model looked"]],
    /** What takes an answer back, given the frame as it was before. */
    undoing: (frame) => ({ tools: frame.tags }),
    element,
    open,
  };
}

export function phaseQuestion({ phases }) {
  const [element, colourOf] = [h("div", { class: "options" }), colouring(phases)];

  function open({ item, guess }, _, answer) {
    const offered = item.answer?.phase ?? guess?.phase;
    const choose = (index) => index < phases.length && answer({ phase: phases[index].name });
    show(
      element,
      phases.map(({ name }, index) =>
        option(index, phaseChip(name, colourOf), name === guess?.phase && percent(guess.confidence), () => choose(index), {
          "aria-pressed": String(name === offered),
        }),
      ),
    );
    return { choose, accept: offered && (() => answer({ phase: offered })) };
  }

  return {
    title: "Which phase is this?",
    path: "timestamps",
    guessAt: "phases",
    help: [["← →", "look earlier or later; further with Shift"]],
    canMove: true,
    undoing: (frame) => ({ phase: frame.phase }),
    element,
    open,
  };
}
