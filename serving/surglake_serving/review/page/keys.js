// The surgery view's keyboard.
import { h } from "../charts/dom.js";

const HELP = [
  ["Space", "play or pause"],
  ["← →", "one frame; ten with Shift"],
  ["[ ]", "previous or next boundary"],
  [", .", "previous or next disagreement"],
  ["− +", "zoom"],
  ["W", "why?"],
  ["S", "split here"],
  ["B", "move the nearest boundary here"],
  ["1–9", "relabel, in the legend's order"],
  ["Enter", "confirm a model-made segment"],
  ["Ctrl Z", "undo; redo with Shift"],
];

export const keyHelp = () =>
  h(
    "details",
    { class: "keys" },
    h("summary", {}, "Keyboard"),
    h(
      "div",
      { class: "legend" },
      HELP.map(([keys, meaning]) => h("span", {}, h("kbd", {}, keys), meaning)),
    ),
  );

function actionFor({ key, shiftKey, ctrlKey, metaKey, altKey }, view, actions) {
  const name = key.toLowerCase();
  // Many layouts type brackets with AltGr, which reports as Ctrl and Alt together.
  if (metaKey || (ctrlKey && !altKey))
    return view.draft && name === "z" && (shiftKey ? actions.redo : actions.undo);
  if (altKey && name.startsWith("arrow")) return null;
  const phase = view.surgery.phases[Number(name) - 1];
  const editing = { s: actions.split, b: actions.snapBoundary, enter: actions.confirm };
  const viewing = {
    " ": () => view.playhead.toggle(),
    arrowleft: () => actions.frame(shiftKey ? -10 : -1),
    arrowright: () => actions.frame(shiftKey ? 10 : 1),
    "[": () => actions.boundary(-1),
    "]": () => actions.boundary(1),
    ",": () => actions.disagreement(-1),
    ".": () => actions.disagreement(1),
    "-": () => actions.zoom(0.5),
    "+": () => actions.zoom(2),
    "=": () => actions.zoom(2),
    w: actions.why,
  };
  return viewing[name] ?? (view.draft && (phase ? () => actions.setPhase(phase.name) : editing[name]));
}

export function listenToKeys(view, actions, signal) {
  const onKey = (event) => {
    // A drop-down keeps only the up and down arrows, which are no shortcuts.
    const typing = event.target.matches("textarea, input:not([type=checkbox], [type=radio])");
    const pressing = [" ", "Enter"].includes(event.key) && event.target.matches("button, a, summary, input");
    const action = !typing && !pressing && actionFor(event, view, actions);
    if (!action) return;
    event.preventDefault();
    action();
  };
  addEventListener("keydown", onKey, { signal });
  // A clicked button would keep the focus, and take the next Space for another press.
  addEventListener(
    "click",
    (event) => event.detail > 0 && event.target.matches("button, [type=checkbox]") && event.target.blur(),
    { signal },
  );
}
