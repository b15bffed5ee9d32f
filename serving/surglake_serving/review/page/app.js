import { h, show } from "../charts/dom.js";
import { compareView } from "./compare.js";
import { libraryView } from "./library.js";
import { liveView } from "./live.js";
import { address, link } from "./navigation.js";
import { empty, load } from "./states.js";
import { surgeryView } from "./surgery.js";
import { uploadView } from "./upload.js";

const VIEWS = new Map([
  ["library", libraryView],
  ["surgery", surgeryView],
  ["compare", compareView],
  ["upload", uploadView],
  ["live", liveView],
]);
const TABS = { library: "Library", compare: "Compare", upload: "Upload", live: "Live" };

let visit = new AbortController();

function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { view, parameters } = address();
  const dataset = parameters.get("dataset");
  show(
    document.querySelector("nav"),
    Object.entries(TABS).map(([name, text]) =>
      h("a", { href: link(name, { dataset }), "aria-current": name === view && "page" }, text),
    ),
  );
  const draw = VIEWS.get(view) ?? (async () => empty("There is no such page"));
  load(document.querySelector("main"), () => draw(parameters, signal));
}

addEventListener("hashchange", ({ oldURL }) => {
  const saved = dispatchEvent(new Event("leaveview", { cancelable: true }));
  if (saved || confirm("Leave, and lose what is not saved yet?")) route();
  else history.pushState(null, "", oldURL);
});
route();
