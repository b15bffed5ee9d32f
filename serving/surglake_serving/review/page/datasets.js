import { choice } from "../charts/dom.js";
import { getJson } from "./api.js";
import { go } from "./navigation.js";
import { empty } from "./states.js";

export const emptyLake = () =>
  empty(
    "This lake has no videos yet",
    "Load a folder of recordings, with or without labels:",
    "surglake ingest PATH",
  );

export const modelOption = ({ name, offline }) => [name, offline ? `${name} (offline)` : name];

/** The dataset that the address names, or else the first, and a drop-down to change it. */
export async function chooseDataset(view, parameters, signal) {
  const datasets = await getJson("review/api/datasets", {}, { signal });
  const dataset = datasets.find(({ name }) => name === parameters.get("dataset")) ?? datasets[0];
  const names = datasets.map(({ name }) => name);
  return [dataset, dataset && choice("Dataset", names, dataset.name, (name) => go(view, { dataset: name }))];
}
