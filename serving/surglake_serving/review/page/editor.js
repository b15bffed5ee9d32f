// The Correct and History toolbars. They draw a `Labelling`, and tell the rest of the view what it holds.
import { choice, h, show } from "../charts/dom.js";
import { segmentAt } from "../charts/ribbons.js";
import { authorField } from "./author.js";
import { conflictsPanel } from "./conflicts.js";
import { acceptModel, isTruth, moveBoundary, relabel, split, toDraft } from "./edits.js";
import { Labelling } from "./labelling.js";
import { guard } from "./navigation.js";
import { outcomeNotice } from "./outcome.js";
import { button } from "./states.js";
import { versionsPanel } from "./versions.js";

const NEW_PHASE = Symbol("new phase");
/** A first guess at a known name. The server has the last word, by the label readers' rules. */
const NAMES = new Intl.Collator("en", { sensitivity: "accent" });

/** The dataset's phases, then any that only a model or the draft names. */
function phasesOf({ saved, draft }, { models, palette }) {
  const drafted = (draft ?? saved.segments).map(([, , phase]) => phase).filter((phase) => phase !== null);
  const names = new Set([...saved.phases, ...models.flatMap((model) => model.phases), ...drafted]);
  return [...names].map((name, index) => ({ name, colour: palette[index % palette.length] }));
}

/** What the buttons, keys and handles do to the draft. */
function editsOn(labelling, view) {
  const { surgery, playhead } = view;
  const current = () => segmentAt(view.draft, playhead.time_s) ?? view.draft.at(-1);

  function askPhase() {
    const typed = prompt("Name of the new phase")?.trim().replace(/\s+/g, " ");
    return typed
      ? (surgery.phases.find(({ name }) => !NAMES.compare(name, typed))?.name ?? typed)
      : undefined;
  }

  function setPhase(wanted) {
    const phase = wanted === NEW_PHASE ? askPhase() : wanted;
    if (phase !== undefined) labelling.edit(relabel(view.draft, current(), phase));
  }

  function snapBoundary() {
    const gaps_s = view.draft.slice(1).map(([start_s]) => Math.abs(start_s - playhead.time_s));
    if (gaps_s.length)
      labelling.edit(moveBoundary(view.draft, 1 + gaps_s.indexOf(Math.min(...gaps_s)), playhead.time_s));
  }

  function startFromModel() {
    const question = `Replace the labels that people gave with the timeline of ${view.model.name}?`;
    if (!view.draft.some(isTruth) || confirm(question))
      labelling.edit(acceptModel(view.model.segments, surgery.duration_s));
  }

  /** Whoever adjudicates vouches for the result, so nothing of it is left unconfirmed. */
  function startFrom(segments) {
    const confirmed = segments.filter(isTruth).map((segment) => segment.with(3, "person"));
    labelling.edit(toDraft(confirmed, surgery.duration_s));
  }

  /** One drag is one step for Undo. It ends if anything else, such as a merge, replaces the draft. */
  function drag(index) {
    const before = view.draft;
    let last = before;
    return (time_s) => {
      if (view.draft !== last) return;
      const amend = last !== before;
      labelling.edit((last = moveBoundary(before, index, time_s)), amend);
    };
  }

  const actions = {
    split: () => labelling.edit(split(view.draft, playhead.time_s)),
    snapBoundary,
    undo: () => labelling.undo(),
    redo: () => labelling.redo(),
    setPhase,
    confirm: () => current()[3] === "model" && setPhase(current()[2]),
  };
  return { current, startFromModel, startFrom, drag, actions };
}

export function createEditor(view, signal, otherOpeners, onChange) {
  const { surgery, playhead, key } = view;
  const labelling = new Labelling({ ...key, annotator: view.annotator }, surgery, draw);
  const { current, startFromModel, startFrom, drag, actions } = editsOn(labelling, view);

  // No button comes or goes while the draft is open, so a second click never lands on another.
  const tool = {
    phase: h("div"),
    split: button("Split", actions.split, { title: "Split the segment at this frame (S)" }),
    snap: button("Boundary here", actions.snapBoundary, {
      title: "Move the nearest boundary to this frame (B)",
    }),
    confirm: button("Confirm", actions.confirm, {
      title: "Make this model-made segment your own label (Enter)",
    }),
    undo: button("Undo", actions.undo),
    redo: button("Redo", actions.redo),
    model: button("Start from model", startFromModel, {
      title: "Replace the labels with the model's timeline",
    }),
    annotators: h("div"),
  };
  const author = authorField();
  // Blind labels were loaded under a name, and must be saved under the same.
  author.hidden ||= view.isBlind;
  tool.model.hidden = view.isBlind;
  const tools = h("div", { class: "toolbar" }, Object.values(tool));
  const heading = h("h2", {}, "Label history");
  const [submit, leave] = [h("button", { class: "primary" }), button("", close)];
  const form = h("form", { class: "toolbar push", onsubmit: save }, author, submit, leave);
  const bar = h("div", { class: "editor toolbar", hidden: true }, tools, heading, form);
  const [message, panel] = [h("div"), h("div", { class: "stack" })];
  const openers = h(
    "div",
    { class: "toolbar push" },
    otherOpeners,
    !view.isBlind && button("History", () => labelling.showHistory()),
    button(view.isBlind ? "Label" : "Correct", () => labelling.start(), { class: "primary", "data-needs": "label" }),
  );
  let drawnFor = null;

  function save(event) {
    event.preventDefault();
    if (view.draft) labelling.save(author.value);
  }

  function close() {
    if (!labelling.unsaved || confirm("Discard your corrections?")) labelling.close();
  }

  function replace(question, path, version) {
    if (author.reportValidity() && confirm(`${question} The history keeps every version.`))
      labelling.replace(path, author.value, version);
  }

  function drawTools() {
    if (!view.draft) return;
    const [, , phase, origin] = (drawnFor = current());
    const options = [
      ...surgery.phases.map(({ name }) => name),
      [null, "(unlabelled)"],
      [NEW_PHASE, "New phase…"],
    ];
    const choose = (wanted) => (actions.setPhase(wanted), drawTools());
    show(tool.phase, choice("Phase", options, phase, choose));
    const starts = [[null, "(choose)"], [surgery.majority, "The majority"], ...surgery.annotators.map((pair) => pair.toReversed())];
    tool.annotators.hidden = !view.showsAnnotators;
    show(tool.annotators, view.showsAnnotators && choice("Start from", starts, null, (segments) => segments && startFrom(segments)));
    tool.confirm.disabled = origin !== "model";
    tool.model.disabled = !view.model;
    tool.undo.disabled = !labelling.state.past.length;
    tool.redo.disabled = !labelling.state.future.length;
  }

  function draw(before) {
    const { state, unsaved } = labelling;
    const changed = (...fields) => fields.some((field) => state[field] !== before[field]);
    if (changed("saved", "draft")) {
      view.draft = state.draft;
      Object.assign(surgery, { labels: state.saved, phases: phasesOf(state, surgery) });
      drawTools();
      onChange();
    }
    bar.hidden = !state.draft && !state.history;
    openers.hidden = !bar.hidden;
    tools.hidden = submit.hidden = !state.draft;
    heading.hidden = !state.history;
    submit.disabled = Boolean(state.busy) || !(unsaved || state.rival) || labelling.undecided;
    leave.disabled = state.busy === "save";
    show(submit, state.busy === "save" ? "Saving…" : "Save");
    show(leave, state.draft ? "Discard" : "Close");
    // An alert is left alone while editing goes on: it may hold a half-typed token.
    if (changed("outcome", "busy") || !state.outcome?.error)
      show(
        message,
        outcomeNotice(state, unsaved, () => show(message)),
      );
    if (changed("rival", "draft", "history", "busy"))
      show(
        panel,
        state.rival && conflictsPanel(labelling, view),
        state.history && versionsPanel(state, view, replace),
      );
  }

  guard(signal, () => labelling.unsaved);
  playhead.addEventListener("move", () => view.draft && current() !== drawnFor && drawTools());
  return { element: [bar, message, panel], openers, drag, actions, redraw: drawTools };
}
