// What every view shows while it waits, has nothing, or fails.
import { h, show } from "../charts/dom.js";
import { rememberToken, token } from "./api.js";
import { NotThere } from "./navigation.js";

export const loading = (text = "Loading…") =>
  h("div", { class: "state", role: "status" }, h("div", { class: "spinner" }), text);

export const empty = (title, hint, command) =>
  h(
    "div",
    { class: "state" },
    h("h2", {}, title),
    hint && h("p", {}, hint),
    command && h("code", {}, command),
  );

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

function tokenForm(retry) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", "aria-label": "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    rememberToken(input.value.trim());
    retry();
  };
  return h(
    "form",
    { class: "state", onsubmit },
    h("h2", {}, token() ? "That token was not accepted" : "Enter this server's token"),
    h("p", {}, "The page takes the same token as the API, and keeps it until this tab closes."),
    h("div", { class: "toolbar" }, input, h("button", { class: "primary" }, "Continue")),
  );
}

export function failure(error, retry) {
  if (error instanceof NotThere)
    return h(
      "div",
      { class: "state", role: "alert" },
      h("h2", {}, error.message),
      h(
        "div",
        { class: "toolbar" },
        error.choices.map(([text, href]) => h("a", { href }, text)),
      ),
    );
  if (error.status === 401) return tokenForm(retry);
  if (error.status === undefined) console.error(error);
  return h(
    "div",
    { class: "state failed", role: "alert" },
    h("h2", {}, "That did not work"),
    h("p", {}, error.message),
    retry && button("Try again", retry),
  );
}

const latest = new WeakMap();

/** Show what `build` resolves to, or why it failed. Of overlapping calls on one element, the last wins. */
export async function load(element, build, waiting = loading()) {
  latest.set(element, build);
  show(element, waiting);
  const content = await build().catch(
    (error) => error.name !== "AbortError" && failure(error, () => load(element, build, waiting)),
  );
  if (latest.get(element) === build) show(element, content);
}

/** A word as a shell takes it, for commands that the reader may copy. */
export const shellWord = (text) => (/^[\w@.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
