// A view's state lives in the address, so that it survives a reload and can be sent to a colleague.
import { withQuery } from "./api.js";

/** Browsers limit how often the address may change. */
const NOTE_EVERY_MS = 350;

/** The open view, its parameters, and the hash under which they were last written. */
let here = null;
let [waiting, noted_ms] = [null, 0];

/** `parameters` are an object or a URLSearchParams. */
export const link = (view, parameters) =>
  parameters instanceof URLSearchParams ? `#/${view}?${parameters}` : `#/${withQuery(view, parameters)}`;

export const address = () => here;

/** Take the browser's address as the open view's. Its `parameters` then follow every `note`. */
export function arrive() {
  const [view, ...query] = location.hash.slice(2).split("?");
  here = { view: view || "library", parameters: new URLSearchParams(query.join("?")), hash: location.hash };
  return here;
}

/** Put the open view's address back, after the user chose not to leave. */
export function stay() {
  history.pushState(null, "", link(here.view, here.parameters));
  here.hash = location.hash;
}

function merge(parameters, changes) {
  for (const [key, value] of Object.entries(changes)) {
    parameters.delete(key);
    for (const one of [value ?? []].flat()) parameters.append(key, one);
  }
  return parameters;
}

function write() {
  clearTimeout(waiting);
  [waiting, noted_ms] = [null, performance.now()];
  // The browser may be at the next address already, and yet to say so.
  if (location.hash !== here.hash) return;
  history.replaceState(null, "", link(here.view, here.parameters));
  here.hash = location.hash;
  dispatchEvent(new Event("noted"));
}

/** Change some of the address without redrawing. An array repeats its key, and null removes it. */
export function note(changes) {
  merge(here.parameters, changes);
  write();
}

/** As `note`, for what changes many times a second. */
export function noteOften(changes) {
  merge(here.parameters, changes);
  const wait_ms = noted_ms + NOTE_EVERY_MS - performance.now();
  if (wait_ms <= 0) write();
  else waiting ??= setTimeout(write, wait_ms);
}

// A click may leave the view, and Back must find it as it was.
addEventListener("click", () => waiting && write(), { capture: true });
history.scrollRestoration = "manual";

/** Draw the open view afresh. */
export function redraw() {
  write();
  dispatchEvent(new Event("hashchange"));
}

export const go = (view, parameters) => location.assign(link(view, parameters));

const nameOf = (option) => option.name ?? option;

/** An option is a name, or has a `name` and perhaps `aliases`. */
export const isNamed = (name) => (option) => nameOf(option) === name || option.aliases?.includes(name);

const MOST_CHOICES = 12;
const NOUNS = { t: "moment", only: "filter" };

/** The address names something that is not there. `choices` are [text, link] pairs of what is. */
export class NotThere extends Error {
  constructor(key, name, options) {
    super(`There is no ${NOUNS[key] ?? key} “${name}” here`);
    const instead = (value) => link(here.view, merge(new URLSearchParams(here.parameters), { [key]: value }));
    const names = options.length > MOST_CHOICES ? [] : options.map(nameOf);
    this.choices = names.length
      ? names.map((other) => [`Show ${other}`, instead(other)])
      : [["Go on without it", instead(null)]];
  }
}

/** The options that the address names under `key`. Nothing is ever shown in place of a missing one. */
export const allChosen = (key, options) =>
  here.parameters
    .getAll(key)
    .filter(Boolean)
    .map((name) => {
      const found = options.find(isNamed(name));
      if (found === undefined) throw new NotThere(key, name, options);
      return found;
    });

export const chosen = (key, options, otherwise = options[0]) => allChosen(key, options)[0] ?? otherwise;

/** Ask before leaving, for as long as `unsaved()` holds and the view is open. */
export function guard(signal, unsaved) {
  const ask = (event) => unsaved() && event.preventDefault();
  addEventListener("beforeunload", ask, { signal });
  addEventListener("leaveview", ask, { signal });
}
