// Whom the server takes this page for. The server enforces roles; the page only hides what would be refused.
import { h, show } from "../charts/dom.js";
import { forgetToken, getJson, token } from "./api.js";

let account = { name: null, roles: [] };

export const can = (role) => account.roles.includes(role);

/** Null on a server without accounts, where people type their own names. */
export const accountName = () => account.name;

function signOut() {
  forgetToken();
  location.reload();
}

/** From here on, an element with `data-needs` shows only if the account has that role. */
export async function signIn(signal) {
  account = await getJson("v1/account", {}, { signal });
  document.body.dataset.roles = account.roles.join(" ");
  show(document.querySelector(".account"), [
    account.name && h("span", {}, `${account.name} (${account.role})`),
    token() && h("button", { type: "button", onclick: signOut }, "Sign out"),
  ]);
}
