// Send a video to the server, and watch its timeline fill in.
import { card, choice, clock, h, offlineBadge, percent, show, table } from "../charts/dom.js";
import { colouring, phaseChip } from "../charts/ribbons.js";
import { getJson, poll, request, sendFile } from "./api.js";
import { modelOption } from "./datasets.js";
import { guard, note } from "./navigation.js";
import { growingTimeline, noModel, servedModels } from "./served.js";
import { button, failure } from "./states.js";

const progress = (text, fraction) =>
  h(
    "div",
    { class: "toolbar", role: "status" },
    h("span", {}, `${text} ${percent(fraction)}`),
    h("progress", { value: fraction ?? 0 }),
  );

/** A plain link could not carry the token. */
function downloadButton(id, title) {
  const problem = h("span", { class: "problem", role: "alert" });
  async function download() {
    const response = await request(`v1/analyses/${encodeURIComponent(id)}/result`, { format: "csv" });
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${title.replace(/\.\w+$/, "")}.csv` }).click();
    URL.revokeObjectURL(href);
  }
  return [button("Download CSV", () => download().catch((error) => show(problem, error.message))), problem];
}

function analysisCard(title, analysis, coloured) {
  const { status, model, segments, duration_s } = analysis;
  if (status === "failed")
    return card(title, null, h("p", { class: "notice bad", role: "alert" }, analysis.error));
  const phases = coloured(analysis.phases);
  const rows = segments.map(({ start_s, end_s, phase }) => [
    phaseChip(phase, colouring(phases)),
    ...[start_s, end_s, end_s - start_s].map(clock),
  ]);
  return card(
    [title, " ", offlineBadge(analysis.offline)],
    null,
    status === "done"
      ? h(
          "div",
          { class: "toolbar" },
          h("span", { role: "status" }, "Finished."),
          downloadButton(analysis.id, title),
        )
      : progress(status === "queued" ? "Waiting…" : "Analysing…", analysis.progress),
    duration_s > 0 && growingTimeline(model, segments, duration_s, phases),
    rows.length > 0 && table(["Phase", "Start", "End", "Duration"], rows),
  );
}

export async function uploadView(parameters, signal) {
  const [models, coloured] = await servedModels(signal);
  if (!models.length) return noModel();
  const output = h("div");
  let { model } = models[0];
  let [sending, current] = [false, null];

  async function follow(id, title) {
    note({ analysis: (current = id) });
    await poll(signal, 300, async () => {
      const analysis = await getJson(`v1/analyses/${encodeURIComponent(id)}`, {}, { signal });
      if (id === current) show(output, analysisCard(title, analysis, coloured));
      return id !== current || ["done", "failed"].includes(analysis.status);
    }).catch(
      (error) =>
        signal.aborted ||
        show(
          output,
          failure(error, () => follow(id, title)),
        ),
    );
  }

  async function send(file) {
    if (!file || sending) return;
    [sending, current] = [true, null];
    const onProgress = (fraction) => show(output, card(file.name, null, progress("Uploading…", fraction)));
    onProgress(0);
    try {
      const { id } = await sendFile("v1/analyses", { model }, file, onProgress);
      if (!signal.aborted) follow(id, file.name);
    } catch (error) {
      show(
        output,
        failure(error, () => send(file)),
      );
    }
    sending = false;
  }

  const picker = h("input", { type: "file", hidden: true, "aria-label": "Video" });
  picker.addEventListener("change", () => {
    send(picker.files[0]);
    picker.value = "";
  });
  const ondrop = (event) => {
    event.preventDefault();
    send(event.dataTransfer.files[0]);
  };
  guard(signal, () => sending);
  if (parameters.has("analysis")) follow(parameters.get("analysis"), "Uploaded video");
  return [
    h(
      "div",
      { class: "toolbar" },
      h("h1", {}, "Upload"),
      choice(
        "Model",
        models.map((served) => modelOption({ ...served, name: served.model })),
        model,
        (chosen) => (model = chosen),
      ),
    ),
    h(
      "div",
      { class: "drop", ondrop, ondragover: (event) => event.preventDefault() },
      h("h2", {}, "Drop a surgery's video here"),
      h("button", { class: "primary", onclick: () => picker.click() }, "Choose a file"),
      h("p", { class: "note" }, "It goes only to this server, and is not added to the library."),
      picker,
    ),
    output,
  ];
}
