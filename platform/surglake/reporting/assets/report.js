// The single-file report: the page's own charts, drawn from the JSON inside the file.
import { durationChart } from "./charts.js";
import { card, h, percent, show } from "./dom.js";
import { resultCards } from "./results.js";
import { colouring, lane, legend, ribbon, timeAxis } from "./ribbons.js";

const { result, timelines, images } = JSON.parse(document.getElementById("data").textContent);
const colourOf = colouring(result.phases);
const stills = new Map(images);

function surgery({ video, duration_s, lanes }) {
  const accuracy = (index) => index > 0 && h("small", {}, percent(result.models[index - 1].per_video[video].accuracy, 1));
  return h(
    "div",
    { class: "surgery-block" },
    h("h3", {}, video),
    stills.has(video) && lane("", h("div", { class: "stills" }, stills.get(video).map((src) => h("img", { src, alt: "" })))),
    lanes.map(({ name, segments }, index) =>
      lane([h("span", {}, name), accuracy(index)], ribbon(segments, duration_s, colourOf)),
    ),
    lane("", timeAxis(duration_s)),
  );
}

const durations = timelines.flatMap(({ video, lanes }) =>
  lanes.flatMap(({ name, segments }) =>
    [...Map.groupBy(segments, (segment) => segment[2])].map(([phase, parts]) => ({
      video,
      phase,
      group: name,
      seconds: parts.reduce((sum, [start_s, end_s]) => sum + end_s - start_s, 0),
    })),
  ),
);

const [scores, ...details] = resultCards(result);
show(
  document.querySelector("main"),
  h("h1", {}, result.title),
  scores,
  timelines.length > 0 && card("Timelines", null, legend(result.phases), timelines.map(surgery)),
  details,
  timelines.length > 1 && card("Phase durations", "One dot for each video.", durationChart(durations, result.phases)),
);
