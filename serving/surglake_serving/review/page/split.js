// Moving a video to another split, once the person knows what follows from it.
import { badge, choice, h, show } from "../charts/dom.js";
import { can } from "./account.js";
import { getJson, request } from "./api.js";

const SPLITS = ["train", "val", "test"];

function warnings({ video }, from, to, found) {
  const learning = found.elsewhere.filter(([, , split]) => (split === "test") !== (to === "test"));
  return [
    found.with.length > 0 &&
      `These move with it, as they show the same patient or footage: ${found.with.join(", ")}.`,
    to === "test" &&
      found.learnt_by.length > 0 &&
      `${found.learnt_by.join(", ")} learnt from ${video} or its patient, and will score too high on it. ` +
        "Only a model that is trained after the move can be tested on it.",
    from === "test" && "Models will learn from it, and test scores from before and after cannot be compared.",
    learning.map(([dataset, other, split]) => `In ${dataset}, its patient or footage stays in ${split} (${other}).`),
  ]
    .flat()
    .filter(Boolean);
}

/** Resolves to whether it moved. */
export async function moveVideo(key, from, to) {
  const doubts = warnings(key, from, to, await getJson("review/api/split", key));
  if (doubts.length && !confirm([`Move ${key.video} to the ${to} split?`, ...doubts].join("\n\n"))) return false;
  await request("review/api/split", key, { method: "PUT", json: { split: to } });
  return true;
}

/** `current()` gives the video's split. */
export function splitChoice(key, current, onMoved) {
  const element = h("span", { class: "toolbar" });
  function draw(error) {
    if (!can("label")) return show(element, current() && badge(current()));
    const move = (to) =>
      moveVideo(key, current(), to).then((moved) => (moved && onMoved(to), draw()), draw);
    show(
      element,
      choice("In split", current() ? SPLITS : [[null, "none yet"], ...SPLITS], current(), move),
      error && h("small", { class: "problem", role: "alert" }, error.message),
    );
  }
  draw();
  return { element, draw };
}
