// Send videos to the server, and watch their timelines fill in.
import { choice, h, show } from "../charts/dom.js";
import { can } from "./account.js";
import { analysisCard, analysisPath, analysisRow, hasEnded, transferRow } from "./analyses.js";
import { getJson, request } from "./api.js";
import { modelOption } from "./datasets.js";
import { note } from "./navigation.js";
import { keepPolling, keyedList, noModel, promptly, servedModels } from "./served.js";
import { empty } from "./states.js";
import { transferEvents, transfers, upload } from "./transfers.js";

const POLL_MS = 500;
/** While nothing is running, only every so many polls ask for the list. */
const IDLE_POLLS = 10;

function dropZone(send) {
  const picker = h("input", { type: "file", multiple: true, hidden: true, "aria-label": "Video" });
  picker.addEventListener("change", () => {
    [...picker.files].forEach(send);
    picker.value = "";
  });
  const ondrop = (event) => {
    event.preventDefault();
    [...event.dataTransfer.files].forEach(send);
  };
  return h(
    "div",
    { class: "drop", ondrop, ondragover: (event) => event.preventDefault() },
    h("h2", {}, "Drop a surgery's video here"),
    h("button", { class: "primary", onclick: () => picker.click() }, "Choose a file"),
    h("p", { class: "note" }, "It goes only to this server, and is not added to the library."),
    picker,
  );
}

/** A model is asked for by name, so that an upload gets the live version. `update` shows which that now is. */
function modelPicker(models) {
  const element = h("div");
  let [chosen, drawn] = [null, null];

  function update(served) {
    const asked = (one) => (served.filter(({ name }) => name === one.name).length > 1 ? one.model : one.name);
    const options = served.map((one) => [asked(one), modelOption({ ...one, name: one.model })[1]]);
    if (JSON.stringify(options) === drawn) return;
    drawn = JSON.stringify(options);
    if (!options.some(([value]) => value === chosen)) chosen = options[0]?.[0];
    show(
      element,
      choice("Model", options, chosen, (value) => (chosen = value)),
    );
  }

  update(models);
  return { element, update, chosen: () => chosen };
}

export async function uploadView(parameters, signal) {
  const [models, coloured] = await servedModels(signal);
  if (!models.length) return noModel();
  const [trouble, output, list] = [h("div"), h("div", { class: "result" }), h("ul", { class: "analyses" })];
  const refused = h("p", { class: "notice bad", role: "alert", hidden: true });
  const drawRows = keyedList(list, (one) =>
    one.cancel ? transferRow(one) : analysisRow(one, choose, remove),
  );
  const picker = modelPicker(models);
  let [analyses, awaited, shown, pollsLeft] = [[], null, null, 0];

  const drawList = () => drawRows([...transfers, ...analyses], parameters.get("analysis"));

  function choose(analysis) {
    note({ analysis: analysis?.id });
    [awaited, shown, pollsLeft] = [null, null, 0];
    show(output);
    drawList();
  }

  function send(file) {
    choose(null); // Another file's result must not stand under this one's upload, or come back on a reload.
    awaited = upload(file, picker.chosen());
  }

  async function remove(analysis) {
    refused.hidden = true;
    try {
      await request(analysisPath(analysis), {}, { method: "DELETE", ...promptly(signal) });
    } catch (error) {
      if (error.status !== 404) return void (show(refused, `Not removed: ${error.message}`).hidden = false);
    }
    analyses = analyses.filter(({ id }) => id !== analysis.id);
    if (analysis.id === parameters.get("analysis")) choose(null);
    drawList();
  }

  async function drawChosen() {
    const id = parameters.get("analysis");
    const listed = analyses.find((analysis) => analysis.id === id);
    const version = JSON.stringify([id, listed]);
    if (!id || version === shown) return;
    const analysis = listed && (await getJson(analysisPath(listed), {}, promptly(signal)));
    if (id !== parameters.get("analysis")) return;
    shown = version;
    show(
      output,
      analysis ? analysisCard(analysis, coloured) : empty("That analysis was deleted, or has expired"),
    );
  }

  transferEvents.addEventListener("change", drawList, { signal });
  transferEvents.addEventListener(
    "arrived",
    ({ detail: { transfer, analysis } }) => {
      analyses = [analysis, ...analyses.filter(({ id }) => id !== analysis.id)];
      if (transfer === awaited) choose(analysis);
    },
    { signal },
  );
  keepPolling(signal, POLL_MS, trouble, async () => {
    if (pollsLeft-- > 0 && analyses.every(hasEnded)) return;
    const before = analyses;
    const found = await getJson("v1/analyses", {}, promptly(signal));
    if (analyses !== before) return; // This answer may be older than that upload or deletion.
    analyses = found;
    drawList();
    await drawChosen();
    picker.update(await getJson("v1/models", {}, promptly(signal)));
    pollsLeft = IDLE_POLLS;
  });
  drawList();
  return [
    h("div", { class: "toolbar" }, h("h1", {}, "Upload"), can("stream") && picker.element),
    can("stream") ? dropZone(send) : h("p", { class: "note" }, "Your role may see analyses, but not upload videos."),
    trouble,
    refused,
    list,
    output,
  ];
}
