// Choosing a dataset, and one of its models.
import { badge, choice, offlineBadge } from "../charts/dom.js";
import { getJson } from "./api.js";
import { chosen, go, note } from "./navigation.js";
import { empty } from "./states.js";

export const emptyLake = () =>
  empty(
    "This lake has no videos yet",
    "Load a folder of recordings, with or without labels:",
    "surglake ingest PATH",
  );

/** Models are listed newest first. */
export const defaultModel = (models) => models.find(({ live }) => live) ?? models[0];

export function modelOption({ name, live, offline }) {
  const marks = [live && "live", offline && "offline"].filter(Boolean);
  return [name, marks.length ? `${name} (${marks.join(", ")})` : name];
}

export const modelBadges = ({ live, offline }) => [
  live && badge("live", "", "The version of this model that is in service"),
  offlineBadge(offline),
];

/** The dataset that the address names, or else the first, and a drop-down to change it. */
export async function chooseDataset(view, signal) {
  const datasets = await getJson("review/api/datasets", {}, { signal });
  if (!datasets.length) return [];
  const dataset = chosen("dataset", datasets);
  note({ dataset: dataset.name });
  const names = datasets.map(({ name }) => name);
  return [dataset, choice("Dataset", names, dataset.name, (name) => go(view, { dataset: name }))];
}
