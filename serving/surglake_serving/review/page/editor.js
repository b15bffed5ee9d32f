// The Correct toolbar: keeps `view.draft`, its history, and saves it as a new label version.
import { choice, h, show } from "../charts/dom.js";
import { segmentAt } from "../charts/ribbons.js";
import { getJson } from "./api.js";
import { acceptModel, moveBoundary, relabel, split, toDraft, toSegments } from "./edits.js";
import { guard } from "./navigation.js";
import { button } from "./states.js";

const AUTHOR_KEY = "surglake-author";
const EFFECTS = {
  train: "The next fit learns from it.",
  val: "The next fit is validated on it.",
  test: "This is a test video: it counts in scores, and never in training.",
};
const NEW_PHASE = Symbol("new phase");

export function createEditor(view, signal, onChange) {
  const { surgery, playhead, key } = view;
  const [tools, message] = [h("div", { class: "toolbar" }), h("div")];
  const author = h("input", {
    name: "author",
    placeholder: "Your name",
    "aria-label": "Your name",
    required: true,
    maxlength: 200,
    value: localStorage.getItem(AUTHOR_KEY),
  });
  const submit = h("button", { class: "primary" }, "Save");
  const saving = h(
    "form",
    { class: "toolbar push", onsubmit: save },
    author,
    submit,
    button("Discard", discard),
  );
  const bar = h("div", { class: "editor toolbar", hidden: true }, tools, saving);
  const openers = h("div", { class: "toolbar push" }, button("Correct", start, { class: "primary" }));
  let [past, future, drawnFor] = [[], [], null];

  const current = () => segmentAt(view.draft, playhead.time_s) ?? view.draft.at(-1);
  const unsaved = () => view.draft !== null && past.length > 0;
  const say = (kind, ...content) =>
    show(message, h("p", { class: `notice ${kind}`, role: kind === "bad" ? "alert" : "status" }, content));

  function set(draft) {
    view.draft = draft;
    bar.hidden = !draft;
    openers.hidden = !bar.hidden;
    if (draft) drawTools();
    onChange();
  }

  function apply(draft) {
    past.push(view.draft);
    future = [];
    set(draft);
  }

  function travel(from, to) {
    if (!from.length) return;
    to.push(view.draft);
    set(from.pop());
  }

  function setPhase(phase) {
    if (phase === NEW_PHASE) phase = prompt("Name of the new phase")?.trim() || undefined;
    if (phase === undefined) return drawTools();
    if (phase !== null) view.addPhase(phase);
    apply(relabel(view.draft, current(), phase));
  }

  function snapBoundary() {
    const gaps_s = view.draft.slice(1).map(([start_s]) => Math.abs(start_s - playhead.time_s));
    if (gaps_s.length)
      apply(moveBoundary(view.draft, 1 + gaps_s.indexOf(Math.min(...gaps_s)), playhead.time_s));
  }

  const actions = {
    split: () => apply(split(view.draft, playhead.time_s)),
    snapBoundary,
    undo: () => travel(past, future),
    redo: () => travel(future, past),
    setPhase,
    confirm: () => setPhase(current()[2]),
  };

  function drawTools() {
    const [, , phase, origin] = (drawnFor = current());
    const options = [
      ...surgery.phases.map(({ name }) => name),
      [null, "(unlabelled)"],
      [NEW_PHASE, "New phase…"],
    ];
    const accept = () => {
      for (const [, , name] of view.model.segments) view.addPhase(name);
      apply(acceptModel(view.model.segments, surgery.duration_s));
    };
    submit.disabled = !unsaved();
    show(
      tools,
      choice("Phase", options, phase, setPhase),
      button("Split", actions.split, { title: "Split the segment at this frame (S)" }),
      button("Boundary here", snapBoundary, { title: "Move the nearest boundary to this frame (B)" }),
      origin === "model" &&
        button("Confirm", actions.confirm, { title: "Make this model-made segment your own label (Enter)" }),
      view.model &&
        button("Start from model", accept, {
          title: `Replace the labels with the timeline of ${view.model.name}`,
        }),
      button("Undo", actions.undo, { disabled: !past.length }),
      button("Redo", actions.redo, { disabled: !future.length }),
    );
  }

  function start() {
    [past, future] = [[], []];
    show(message);
    set(toDraft(surgery.labels.segments, surgery.duration_s));
  }

  function discard() {
    if (unsaved() && !confirm("Discard your corrections?")) return;
    show(message);
    set(null);
  }

  /** After a conflict: show the other person's labels, with this draft one Undo away. */
  async function loadNewer() {
    const newer = await getJson("review/api/surgery", key).catch((error) => void say("bad", error.message));
    if (!newer) return;
    surgery.labels = newer.labels;
    for (const { name } of newer.phases) view.addPhase(name);
    apply(toDraft(newer.labels.segments, surgery.duration_s));
    say("", `This is version ${newer.labels.version}. Undo brings your own draft back.`);
  }

  async function save(event) {
    event.preventDefault();
    localStorage.setItem(AUTHOR_KEY, author.value);
    bar.inert = true;
    const json = {
      author: author.value,
      base_version: surgery.labels.version,
      segments: toSegments(view.draft),
    };
    try {
      surgery.labels = await getJson("review/api/labels", key, { method: "PUT", json });
      set(null);
      say(
        "good",
        `Saved as version ${surgery.labels.version}; earlier versions are kept. ${EFFECTS[surgery.labels.split]}`,
      );
    } catch (error) {
      say(
        "bad",
        "Not saved. ",
        error.message,
        " ",
        error.status === 409 && button("Load the newer version", loadNewer),
      );
    }
    bar.inert = false;
  }

  /** One drag is one step of history, however many times it moves. */
  function drag(index) {
    const before = view.draft;
    return (time_s) => (view.draft === before ? apply : set)(moveBoundary(before, index, time_s));
  }

  guard(signal, unsaved);
  playhead.addEventListener("move", () => view.draft && current() !== drawnFor && drawTools());
  return { element: [bar, message], openers, drag, actions, redraw: () => view.draft && drawTools() };
}
