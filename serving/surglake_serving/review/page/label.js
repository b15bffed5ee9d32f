// The Label view: the steps from a dataset with no labels to one that a model can learn from.
import { h } from "../charts/dom.js";
import { can } from "./account.js";
import { getJson } from "./api.js";
import { createAsking } from "./asking.js";
import { chooseDataset, emptyLake } from "./datasets.js";
import { namesCard } from "./names.js";
import { chosen, link, note, redraw } from "./navigation.js";
import { flush } from "./outbox.js";
import { createProgress } from "./progress.js";
import { phaseQuestion, toolsQuestion } from "./questions.js";
import { empty } from "./states.js";
import { annotatorLists, phaseLists } from "./worklists.js";

const TASKS = {
  names: "Names",
  phases: "Phases",
  tools: "Tools",
  test: "Tools for the test",
  moments: "Doubtful moments",
  annotators: "Annotators",
};

const QUEUES = {
  tools: [toolsQuestion, "tools", ["No frame is left to tag", "Test videos, and footage that is not surgery, are never offered."]],
  test: [toolsQuestion, "scoring", ["No test frame is left to tag", "Set a video aside for the test under Phases."]],
  moments: [phaseQuestion, "phases", ["No moment is left to ask about", "Only training videos without whole labels are offered."]],
};

function firstTask({ phases, tools, videos }) {
  if (!phases.length) return "names";
  return tools.length && videos.some((video) => video.phases || video.timestamps) ? "tools" : "phases";
}

/** A frame that the address names comes first, once. */
function namedFrame(parameters) {
  const [video, time_s] = [parameters.get("video"), Number(parameters.get("t"))];
  note({ video: null, t: null });
  return video ? [{ video, time_s, reason: "your choice" }] : [];
}

function body(task, dataset, progress, parameters, signal) {
  const names = (kind) => namesCard(kind, dataset.name, progress, redraw);
  if (task === "names") return h("div", { class: "grid" }, names("phases"), names("tools"));
  if (task === "annotators") return annotatorLists(dataset, progress, signal);
  const needed = ["tools", "test"].includes(task) ? "tools" : "phases";
  if (!progress[needed].length) return h("div", { class: "grid" }, names(needed));
  const counts = createProgress(dataset.name, progress, signal);
  if (task === "phases") return [phaseLists(dataset.name, progress, redraw, signal), counts.element];
  if (!can("label")) return [empty("This account may look, but not label"), counts.element];
  const [question, what, whenEmpty] = QUEUES[task];
  const onAnswers = (items) => needed === "tools" && counts.update(items);
  const options = { dataset: dataset.name, what, first: namedFrame(parameters), whenEmpty, onAnswers };
  return [createAsking(question(progress), options, signal), counts.element];
}

export async function labelView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("label", signal);
  if (!dataset) return emptyLake();
  await flush();
  const progress = await getJson("review/api/progress", { dataset: dataset.name }, { signal });
  const task = chosen("task", Object.keys(TASKS), firstTask(progress));
  note({ task });
  const tabs = Object.entries(TASKS).map(([name, text]) =>
    h("a", { href: link("label", { dataset: dataset.name, task: name }), "aria-current": name === task && "page" }, text),
  );
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Label"), datasetChoice, h("div", { class: "tasks" }, tabs)),
    body(task, dataset, progress, parameters, signal),
  ];
}
