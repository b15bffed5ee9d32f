// A video's label versions, with the ways to change its labels as a whole.
import { badge, h } from "../charts/dom.js";
import { ribbon } from "../charts/ribbons.js";
import { button } from "./states.js";

const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

const signature = ({ author, labelled_at }) => labelled_at && `${author}, ${when(labelled_at)}`;

/** For the view's heading. */
export function provenance(labels) {
  const parts = [`Labels: version ${labels.version}`, signature(labels)];
  return labels.version > 0 && h("small", {}, parts.filter(Boolean).join(", "));
}

/** `replace(question, path, version)` asks, and then makes the change. */
export function versionsPanel({ history: { versions, file }, busy }, { surgery, colourOf }, replace) {
  const [current] = versions;
  if (!current) return h("p", { class: "note" }, "This video has never had labels.");
  const action = (text, question, ...change) =>
    button(text, () => replace(question, ...change), { disabled: Boolean(busy), "data-needs": "label" });
  const row = (title, labels, end) =>
    h(
      "div",
      { class: "version" },
      h("b", {}, title),
      h("small", {}, signature(labels)),
      labels.segments.length
        ? ribbon(labels.segments, surgery.duration_s, colourOf)
        : h("span", { class: "note" }, "No labels"),
      end,
    );
  const title = ({ version, corrected, segments }) => [
    `Version ${version} `,
    !corrected && segments.length > 0 && badge("label file"),
    version === current.version && badge("current"),
  ];
  const restore = ({ version, segments }) =>
    segments.length > 0 &&
    action("Restore", `Save version ${version} as the current labels?`, "/restore", version);
  const clear =
    current.segments.length > 0 &&
    action("Clear labels", "Remove all of this video's phase labels?", "/clear");
  return h(
    "div",
    {},
    current.corrected &&
      file.segments.length > 0 &&
      row(
        "Label file",
        file,
        action("Use the file", "Go back to the label file, and follow its later changes?", "/file"),
      ),
    versions.map((labels) => row(title(labels), labels, labels === current ? clear : restore(labels))),
  );
}
