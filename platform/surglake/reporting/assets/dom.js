// Elements are built from nodes, never from markup, so a name can only ever be text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

/** Replace an element's children. Arrays are flattened; null, undefined and false are skipped. */
export function show(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const card = (title, note, ...children) =>
  h("section", { class: "card" }, h("h2", {}, title), note && h("p", { class: "note" }, note), children);

export const badge = (text, kind = "", title = null) => h("span", { class: `badge ${kind}`, title }, text);

export const offlineBadge = (offline) =>
  offline && badge("offline", "warn", "Looks at later frames: for archives, not for live use");

/** A labelled drop-down. Options are values, or [value, text] pairs. */
export function choice(label, options, selected, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const select = h(
    "select",
    { "aria-label": label, onchange: () => onchange(pairs[select.selectedIndex][0]) },
    pairs.map(([value, text]) => h("option", { selected: value === selected }, text)),
  );
  return h("label", { class: "field" }, h("span", {}, label), select);
}

export const table = (header, rows, kind = "") =>
  h(
    "div",
    { class: "scroll" },
    h(
      "table",
      { class: kind },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          header.map((cell) => h("th", { scope: "col" }, cell)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map(([name, ...cells]) =>
          h(
            "tr",
            {},
            h("th", { scope: "row" }, name),
            cells.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    ),
  );

/** A moment, as a player shows it: the second that it falls in. */
export function clock(seconds) {
  const whole = Math.floor(seconds + 1e-6);
  const two = (value) => String(value).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return whole < 3600
    ? `${minutes}:${two(whole % 60)}`
    : `${Math.floor(minutes / 60)}:${two(minutes % 60)}:${two(whole % 60)}`;
}

/** A length of time, to the nearest second. */
export const duration = (seconds) => clock(seconds + 0.5);

export const percent = (fraction, digits = 0) =>
  fraction === null || fraction === undefined ? "–" : `${(100 * fraction).toFixed(digits)}%`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
