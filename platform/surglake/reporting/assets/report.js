// The single-file report: the page's own charts, drawn from the JSON inside the file.
import { durationChart } from "./charts.js";
import { card, count, h, percent, show } from "./dom.js";
import { resultCards } from "./results.js";
import { colouring, lane, legend, ribbon, timeAxis } from "./ribbons.js";

const { title, subtitle, result, timelines, durations, images } = JSON.parse(
  document.getElementById("data").textContent,
);
const colourOf = colouring(result.phases);
const stills = new Map(images);

function surgery({ video, duration_s, lanes }) {
  return h(
    "div",
    { class: "surgery-block" },
    h("h3", {}, video),
    stills.has(video) &&
      lane(
        "",
        h(
          "div",
          { class: "stills" },
          stills.get(video).map((src) => h("img", { src, alt: "" })),
        ),
      ),
    lanes.map(({ name, segments, footage, accuracy }) =>
      lane(
        [h("span", { title: name }, name), accuracy !== undefined && h("small", {}, percent(accuracy, 1))],
        ribbon(segments, duration_s, colourOf, { footage }),
      ),
    ),
    lane("", timeAxis(duration_s)),
  );
}

const timed = new Set(durations.map(({ video }) => video));
const partial = timelines.length - timed.size;
const durationsNote = [
  "One dot for each video. Only labelled time counts, for the models too.",
  partial > 0 && ` Left out: ${count(partial, "partly labelled video")}.`,
];

const marks = timelines.flatMap(({ lanes }) => lanes.flatMap(({ footage }) => footage ?? []));
const [scores, ...details] = resultCards(result);
show(
  document.querySelector("main"),
  h("div", {}, h("h1", {}, title), h("p", { class: "note" }, subtitle)),
  scores,
  timelines.length > 0 && card("Timelines", null, legend(result.phases, marks), timelines.map(surgery)),
  details,
  timed.size > 1 && card("Phase durations", durationsNote, durationChart(durations, result.phases)),
);
