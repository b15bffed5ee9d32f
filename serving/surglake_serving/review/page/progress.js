// How much is labelled, and what each round of labels has done for the held-out scores.
import { lineChart } from "../charts/charts.js";
import { card, count, h, percent, show, table } from "../charts/dom.js";
import { getJson } from "./api.js";
import { load, shellWord } from "./states.js";

/** Tags between two fits. Each fit improves the guesses, and the choice of the next frames. */
const ROUND = 200;
const MOST_ROUNDS = 12;

const total = (videos, field) => videos.reduce((sum, video) => sum + video[field], 0);

function curves(rounds) {
  const chart = (title, score, labels, noun) => {
    const scored = rounds.filter((round) => round[score] !== null && round.scored_on === rounds.at(-1).scored_on);
    const series = { name: title, epochs: scored.map((r) => r[labels]), values: scored.map((r) => 100 * r[score]) };
    return new Set(series.epochs).size > 1 && lineChart(`${title} (%)`, [series], noun);
  };
  const phaseAxis = new Set(rounds.map((r) => r.tags)).size > 1 ? ["tags", "tagged frames"] : ["labelled_videos", "labelled videos"];
  return [
    h(
      "div",
      { class: "grid small" },
      chart("Phase accuracy", "accuracy", ...phaseAxis),
      chart("Tool average precision", "tool_map", "tags", "tagged frames"),
    ),
    table(
      ["Model", "Tagged frames", "Videos with phases", "Phase accuracy", "Tool average precision", "Scored on"],
      rounds
        .slice(-MOST_ROUNDS)
        .map((r) => [r.model, r.tags, r.labelled_videos, percent(r.accuracy, 1), percent(r.tool_map, 1), r.scored_on]),
    ),
    rounds.at(-1).scored_on !== "test" &&
      h("p", { class: "note" }, "No test video has labels, so these scores may be too high. Set one aside under Phases."),
  ];
}

/** `update(items)` takes the frames that have been tagged since `progress` was read. */
export function createProgress(dataset, progress, signal) {
  const [counts, scores, command] = [h("div", { class: "stack" }), h("div", { class: "stack" }), h("code")];
  const tests = progress.videos.filter(({ split }) => split === "test");
  const taught = progress.videos.filter(({ split }) => split !== "test");
  let [learnt, added] = [0, []];

  function draw() {
    const forTraining = added.filter(({ video }) => !tests.some((test) => test.video === video));
    const tags = total(taught, "tags") + forTraining.length;
    const fresh = Math.max(0, tags - learnt);
    const marked = taught.filter(({ phases, timestamps }) => phases || timestamps).length;
    const seen = progress.tools.map(([name, before]) => {
      const now = before + forTraining.filter(({ answer }) => answer.tools[name]).length;
      return `${name} ${now}`;
    });
    show(
      counts,
      h(
        "p",
        {},
        `For training: ${count(tags, "tagged frame")}, and phases in ${marked} of ${count(taught.length, "video")}. `,
        `For the test: ${count(total(tests, "tags") + added.length - forTraining.length, "tagged frame")}, `,
        `and whole phase labels in ${tests.filter(({ phases }) => phases === "whole").length} of ${count(tests.length, "video")}.`,
      ),
      seen.length > 0 && [
        h("small", {}, `Frames with each tool: ${seen.join(", ")}.`),
        h(
          "div",
          { class: "toolbar" },
          h("progress", { max: ROUND, value: fresh, "aria-label": "This round" }),
          h("span", {}, fresh < ROUND ? `${fresh} of ${ROUND} tags in this round` : `${fresh} new tags: time to train`),
        ),
      ],
    );
  }

  const advise = (name) => show(command, `surglake fit FOLDER --dataset ${shellWord(dataset)} --name ${name}`);
  load(scores, async () => {
    const rounds = await getJson("review/api/learning-curve", { dataset }, { signal });
    if (!rounds.length) return h("p", { class: "note" }, "The scores appear here after the first fit.");
    learnt = rounds.at(-1).tags;
    advise(rounds.at(-1).model.split("@")[0]);
    draw();
    return curves(rounds);
  });
  advise("MODEL");
  draw();
  return {
    element: h(
      "div",
      { class: "grid" },
      card("Progress", null, counts, h("p", { class: "note" }, "To learn from the new labels, run this, and then reload: ", command)),
      card("Held-out scores", null, scores),
    ),
    update: (items) => ((added = items), draw()),
  };
}
