import { h, show } from "../charts/dom.js";
import { can, signIn } from "./account.js";
import { casesView } from "./cases.js";
import { compareView } from "./compare.js";
import { labelView } from "./label.js";
import { libraryView } from "./library.js";
import { liveView } from "./live.js";
import { address, arrive, link, stay } from "./navigation.js";
import { outboxNotice } from "./outbox.js";
import { revealSwitch } from "./reveal.js";
import { empty, load } from "./states.js";
import { surgeryView } from "./surgery.js";
import { uploadView } from "./upload.js";

const VIEWS = new Map([
  ["library", libraryView],
  ["surgery", surgeryView],
  ["label", labelView],
  ["cases", casesView],
  ["compare", compareView],
  ["upload", uploadView],
  ["live", liveView],
]);
const TABS = Object.entries({ library: "Library", label: "Label", cases: "Cases", compare: "Compare", upload: "Upload", live: "Live" }).map(
  ([name, text]) => [name, h("a", {}, text)],
);

/** The last address of each view that shows a dataset. */
const visited = new Map();

/** A tab leads back to where its view was left, in the dataset and with the model last looked at. */
function drawTabs() {
  const { view, parameters } = address();
  const dataset = parameters.get("dataset");
  if (dataset) {
    for (const name of ["library", "label", "cases", "compare"])
      if (visited.get(name)?.get("dataset") !== dataset) visited.set(name, new URLSearchParams({ dataset }));
    if (visited.has(view)) visited.set(view, new URLSearchParams(parameters));
    if (view === "surgery" && parameters.has("model"))
      visited.get("library").set("model", parameters.get("model"));
  }
  for (const [name, tab] of TABS) {
    tab.href = link(name, visited.get(name));
    tab.setAttribute("aria-current", name === view ? "page" : "false");
  }
}

let visit = new AbortController();

function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { view, parameters } = arrive();
  drawTabs();
  const draw = VIEWS.get(view) ?? (async () => empty("There is no such page"));
  load(document.querySelector("main"), async () => {
    await signIn(signal);
    if (can("view")) return draw(parameters, signal);
    return empty("This token is for sending frames", "To see this page, sign out and use one that may view.");
  });
}

addEventListener("hashchange", () => {
  const saved = dispatchEvent(new Event("leaveview", { cancelable: true }));
  if (saved || confirm("Leave, and lose what is not saved yet?")) route();
  else stay();
});
addEventListener("noted", drawTabs);
show(
  document.querySelector("nav"),
  TABS.map(([, tab]) => tab),
);
document.querySelector("nav").after(revealSwitch);
document.querySelector("main").before(outboxNotice);
route();
