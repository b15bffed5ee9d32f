// Naming a dataset's phases and tools.
import { card, h, show } from "../charts/dom.js";
import { colouring, phaseChip } from "../charts/ribbons.js";
import { request } from "./api.js";
import { keyOf } from "./keys.js";
import { button } from "./states.js";

const ABOUT = {
  phases: ["Phases", "List them in the order of a usual surgery. That gives each its key and its colour."],
  tools: ["Tools", "Tools are optional, and make the phases much easier to learn. Name them all before you tag."],
};

/** What is typed and not yet added, which must outlast a change to the other list. */
const drafts = new Map();

/** `reload()` draws the view again, after a change. */
export function namesCard(kind, dataset, progress, reload) {
  const [problem, draftKey] = [h("div"), `${kind} ${dataset}`];
  const colourOf = colouring(progress.phases);
  const names = kind === "phases" ? progress.phases.map(({ name }) => name) : progress.tools.map(([name]) => name);
  const change = (path, json) =>
    request(`review/api/names${path}`, { dataset, kind }, { method: "PUT", json }).then(
      () => (path || drafts.delete(draftKey), reload()),
      (error) => show(problem, h("p", { class: "notice bad", role: "alert" }, error.message)),
    );

  function rename(name) {
    const to = prompt(`New name for ${name}`, name)?.trim();
    if (to && to !== name) change("/rename", { name, to });
  }

  const row = (name, index) =>
    h(
      "li",
      { class: "toolbar" },
      h("kbd", {}, keyOf(index)),
      kind === "phases" ? phaseChip(name, colourOf) : h("span", {}, name),
      h(
        "span",
        { class: "toolbar push" },
        button("Rename", () => rename(name), { class: "plain", "data-needs": "admin", "aria-label": `Rename ${name}` }),
        button("Remove", () => change("/remove", { name }), {
          class: "plain",
          "data-needs": "label",
          "aria-label": `Remove ${name}`,
        }),
      ),
    );

  const typed = h("textarea", {
    rows: names.length ? 2 : 8,
    required: true,
    placeholder: "One name on each line",
    "aria-label": `New ${kind}`,
    oninput: () => drafts.set(draftKey, typed.value),
  });
  typed.value = drafts.get(draftKey) ?? "";
  function fill(list) {
    drafts.set(draftKey, (typed.value = list.join("\n")));
    typed.rows = Math.max(8, list.length);
  }
  function add(event) {
    event.preventDefault();
    // A comma may separate two names or belong to one, as in "Forceps, bipolar".
    const lines = typed.value.split(/[\n\t]/).map((line) => line.trim()).filter(Boolean);
    const isDoubtful = lines.length === 1 && /[,;]/.test(lines[0]);
    if (!isDoubtful || confirm(`Add “${lines[0]}” as one name? To add several, put each on a line of its own.`))
      change("", lines);
  }
  const known = progress.known_names[kind].map(([title, list]) => button(title, () => fill(list)));
  return card(
    ...ABOUT[kind],
    h("ol", { class: "names" }, names.map(row)),
    problem,
    h(
      "form",
      { class: "stack", onsubmit: add, "data-needs": "label" },
      !names.length && h("div", { class: "toolbar" }, h("small", {}, "Start from"), known),
      typed,
      h("div", {}, h("button", { class: "primary" }, `Add ${kind}`)),
    ),
  );
}
