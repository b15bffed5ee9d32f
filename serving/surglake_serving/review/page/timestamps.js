// Marking one moment inside each phase, which is enough to train on.
import { clock, h, show } from "../charts/dom.js";
import { along, lane, phaseChip } from "../charts/ribbons.js";
import { can } from "./account.js";
import { authorField, authorName } from "./author.js";
import { filmstrip } from "./filmstrip.js";
import { link, note } from "./navigation.js";
import { post } from "./outbox.js";
import { option } from "./questions.js";
import { button } from "./states.js";

export function createTimestamps(view, parameters, signal, onSplit) {
  const { surgery, playhead, key } = view;
  const [element, phases, author] = [h("div"), h("div", { class: "options compact" }), authorField()];
  let strip = null;
  const isHere = ([time_s]) => playhead.indexAt(time_s) === playhead.index;

  function mark(phase) {
    const old = surgery.timestamps.find(isHere);
    if (!(phase || old) || !author.reportValidity()) return;
    const time_s = old?.[0] ?? playhead.time_s;
    surgery.timestamps = surgery.timestamps.filter((timestamp) => timestamp !== old);
    if (phase) surgery.timestamps.push([time_s, phase]);
    post("timestamps", key, { author: author.value, time_s, phase });
    if (phase && !surgery.labels.split) onSplit("train");
    draw();
  }

  function open(isOpen) {
    note({ mark: isOpen ? 1 : null });
    draw();
  }

  const remove = button("Remove", () => mark(null), { title: "Remove the timestamp at this frame (Delete)" });
  const hint = h("small");
  const bar = h("div");
  const tools = h(
    "div",
    { class: "marker stack" },
    hint,
    phases,
    h(
      "div",
      { class: "toolbar" },
      remove,
      author,
      button("Close", () => open(false)),
      h("a", { href: link("label", { dataset: key.dataset, task: "phases" }) }, "Next video"),
    ),
  );

  const pin = ([time_s, phase]) =>
    h("button", {
      class: "pin",
      title: `${phase}  ${clock(time_s)}`,
      style: { left: along(time_s, surgery.duration_s), background: view.colourOf(phase) },
      onpointerdown: (event) => event.stopPropagation(),
      onclick: () => (playhead.pause(), playhead.seek(time_s)),
    });

  function draw() {
    view.marking = parameters.has("mark") && can("label") && !view.draft && !view.isBlind;
    author.value = authorName();
    if (view.marking !== bar.contains(tools)) show(bar, view.marking && tools);
    opener.hidden = view.marking;
    remove.disabled = !surgery.timestamps.some(isHere);
    const marked = new Set(surgery.timestamps.map(([, phase]) => phase));
    show(
      phases,
      surgery.phases.map(({ name }, index) =>
        option(index, phaseChip(name, view.colourOf), marked.has(name) && "✓", () => mark(name), { title: name }),
      ),
      !surgery.phases.length &&
        h("a", { href: link("label", { dataset: key.dataset, task: "names" }) }, "Name the phases first"),
    );
    show(
      hint,
      surgery.labels.split === "test"
        ? "This is a test video. Timestamps score nothing, so give it whole labels with Correct."
        : "Go to any moment well inside each phase, and press its key. Mark it again if it comes back.",
    );
    show(
      element,
      view.marking && surgery.has_frames && (strip ??= filmstrip(view, signal)),
      (view.marking || marked.size > 0) &&
        lane(h("span", {}, "Timestamps"), h("div", { class: "pins" }, surgery.timestamps.map(pin))),
    );
  }

  playhead.addEventListener("move", () => (remove.disabled = !surgery.timestamps.some(isHere)));
  const opener = button("Mark phases", () => open(true), {
    "data-needs": "label",
    title: "One click inside each phase is enough to train on",
  });
  return { lane: element, bar, opener, draw, mark };
}
