// The keyboard: what every view's shortcuts share, and those of the surgery view.
import { h } from "../charts/dom.js";

/** For a list of phases or tools. The letters that are missing are shortcuts. */
const LIST_KEYS = [..."1234567890qertyuiopaghjklcvnm"];

export const keyOf = (index) => LIST_KEYS[index]?.toUpperCase() ?? "";

/** The place in a list that a key stands for, or -1. A French keyboard types digits only with Shift. */
export const indexOf = ({ key, code }) => LIST_KEYS.indexOf(code.match(/^Digit(\d)$/)?.[1] ?? key.toLowerCase());

const HELP = [
  ["Space", "play or pause"],
  ["← →", "one frame; ten with Shift"],
  ["D F", "one frame of the source video, back or forward"],
  ["[ ]", "previous or next boundary"],
  [", .", "previous or next disagreement"],
  ["− +", "zoom"],
  ["W", "why?"],
  ["S", "split here"],
  ["B", "move the nearest boundary here"],
  ["1–9", "relabel or mark a phase, in the legend's order"],
  ["Delete", "remove the timestamp here"],
  ["Enter", "confirm a model-made segment"],
  ["Ctrl Z", "undo; redo with Shift"],
];

export const keyList = (help) =>
  h(
    "div",
    { class: "legend" },
    help.map(([keys, meaning]) => h("span", {}, h("kbd", {}, keys), meaning)),
  );

export const keyHelp = () => h("details", { class: "keys" }, h("summary", {}, "Keyboard"), keyList(HELP));

function actionFor(event, view, actions) {
  const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
  const name = key.toLowerCase();
  // Many layouts type brackets with AltGr, which reports as Ctrl and Alt together.
  if (metaKey || (ctrlKey && !altKey))
    return view.draft && name === "z" && (shiftKey ? actions.redo : actions.undo);
  if (altKey && name.startsWith("arrow")) return null;
  const phase = view.surgery.phases[altKey ? -1 : indexOf(event)];
  const editing = { s: actions.split, b: actions.snapBoundary, enter: actions.confirm };
  const viewing = {
    " ": () => view.playhead.toggle(),
    arrowleft: () => actions.frame(shiftKey ? -10 : -1),
    arrowright: () => actions.frame(shiftKey ? 10 : 1),
    d: () => actions.fine(-1),
    f: () => actions.fine(1),
    "[": () => actions.boundary(-1),
    "]": () => actions.boundary(1),
    ",": () => actions.disagreement(-1),
    ".": () => actions.disagreement(1),
    "-": () => actions.zoom(0.5),
    "+": () => actions.zoom(2),
    "=": () => actions.zoom(2),
    w: actions.why,
  };
  if (viewing[name]) return viewing[name];
  if (view.draft) return phase ? () => actions.setPhase(phase.name) : editing[name];
  const removes = ["delete", "backspace"].includes(name);
  return view.marking && (phase || removes) && (() => actions.mark(phase?.name ?? null));
}

export const listenToKeys = (view, actions, signal) => onKeys(signal, (event) => actionFor(event, view, actions));

/** `actionOf(event)` gives what a key does, if anything. */
export function onKeys(signal, actionOf) {
  const onKey = (event) => {
    // A drop-down keeps only the up and down arrows, which are no shortcuts.
    const typing = event.target.matches("textarea, input:not([type=checkbox], [type=radio])");
    const pressing = [" ", "Enter"].includes(event.key) && event.target.matches("button, a, summary, input");
    const action = !typing && !pressing && actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  };
  addEventListener("keydown", onKey, { signal });
  // A clicked button would keep the focus, and take the next Space for another press.
  addEventListener(
    "click",
    (event) => event.detail > 0 && event.target.closest("button, [type=checkbox], .tasks a")?.blur(),
    { signal },
  );
}
