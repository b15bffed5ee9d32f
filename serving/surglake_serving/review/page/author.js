// Who is labelling: the account, or on a server without accounts whatever name was typed.
import { h } from "../charts/dom.js";
import { accountName } from "./account.js";

const AUTHOR_KEY = "surglake-author";

export const authorName = () => accountName() ?? localStorage.getItem(AUTHOR_KEY)?.trim() ?? "";

/** Its `value` is the name, and `reportValidity()` asks for one if there is none. */
export function authorField() {
  const field = h("input", {
    name: "author",
    placeholder: "Your name",
    "aria-label": "Your name",
    required: true,
    pattern: ".*\\S.*",
    maxlength: 200,
    hidden: accountName() !== null,
    value: authorName(),
    oninput() {
      localStorage.setItem(AUTHOR_KEY, field.value);
      for (const other of document.querySelectorAll("[name=author]")) if (other !== field) other.value = field.value;
    },
    // Outside a form, Enter hands the keyboard back to the view.
    onkeydown: ({ key }) => key === "Enter" && !field.form && field.blur(),
  });
  return field;
}
