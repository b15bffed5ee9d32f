// "Similar moments": the frames of other surgeries that look most like the one on screen.
import { clock, h, show } from "../charts/dom.js";
import { getJson } from "./api.js";
import { link } from "./navigation.js";
import { button, load, loading } from "./states.js";
import { still } from "./stills.js";

export function createSimilar(view, signal) {
  const body = h("div", { class: "why-body" });
  const { dataset } = view.key;
  let asking = null;

  function search() {
    view.playhead.pause();
    asking = new AbortController();
    const options = { signal: AbortSignal.any([signal, asking.signal]) };
    const question = { ...view.key, time_s: view.playhead.time_s, model: view.model?.name };
    const build = async () => {
      const moments = await getJson("review/api/similar", question, options);
      const picture = ({ video_id: video, time_s, frame_index }) =>
        still(
          { dataset, video, frame_index },
          [h("b", {}, video), ` ${clock(time_s)}`],
          { href: link("surgery", { dataset, video, t: time_s }) },
          options.signal,
        );
      return [
        h("h3", {}, `Most like ${clock(question.time_s)}, in other surgeries`),
        moments.length
          ? h("div", { class: "moments" }, moments.map(picture))
          : h("p", { class: "note" }, "No other surgery has stored features to compare."),
      ];
    };
    ask.hidden = true;
    load(body, build, loading("Searching… The first search reads every surgery, and takes longer."));
  }

  function clear() {
    if (!asking) return;
    asking.abort();
    asking = null;
    ask.hidden = false;
    show(body);
  }

  const ask = button("Similar moments", search);
  view.playhead.addEventListener("move", clear);
  return h("div", { class: "similar" }, ask, body);
}
