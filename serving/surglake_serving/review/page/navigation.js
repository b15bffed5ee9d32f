// A view's state lives in the address, so that it survives a reload and can be sent to a colleague.
import { withQuery } from "./api.js";

export const link = (view, parameters) => `#/${withQuery(view, parameters)}`;

export function address() {
  const [view, query] = location.hash.slice(2).split("?");
  return { view: view || "library", parameters: new URLSearchParams(query) };
}

/** Change the address without redrawing. */
export const note = (parameters) => history.replaceState(null, "", link(address().view, parameters));

export const go = (view, parameters) => location.assign(link(view, parameters));

/** Ask before leaving, for as long as `unsaved()` holds and the view is open. */
export function guard(signal, unsaved) {
  const ask = (event) => unsaved() && event.preventDefault();
  addEventListener("beforeunload", ask, { signal });
  addEventListener("leaveview", ask, { signal });
}
