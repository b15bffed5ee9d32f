// Whether the user has asked to see what is hidden. It is not in the address, so a link never reveals.
import { h } from "../charts/dom.js";

const box = h("input", { type: "checkbox", onchange: () => dispatchEvent(new Event("reveal")) });
const title = "Frames from outside the body, and whatever surrounds the picture, may identify the patient";

export const revealSwitch = h("label", { class: "reveal", title }, box, "Show hidden areas");

/** Belongs in the query of every request for a picture. */
export const pictureQuery = () => (box.checked ? { reveal: true } : {});

export const HIDDEN = "Hidden, since it does not look like surgery. Tick Show hidden areas to see it.";
