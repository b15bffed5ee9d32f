// An analysis as a row of the list, and as a result. Both always name its file and its model.
import { card, clock, duration, h, offlineBadge, percent, show, table } from "../charts/dom.js";
import { colouring, phaseChip } from "../charts/ribbons.js";
import { request } from "./api.js";
import { growingTimeline } from "./served.js";
import { button } from "./states.js";

export const analysisPath = ({ id }) => `v1/analyses/${encodeURIComponent(id)}`;

export const hasEnded = ({ status }) => status === "done" || status === "failed";

const fileName = ({ name, id }) => name ?? `Unnamed upload ${id.slice(0, 6)}`;

function standing({ status, progress, warnings }) {
  if (status === "done") return warnings.length ? "Incomplete video" : "Finished";
  return { queued: "Waiting…", running: `Analysing… ${percent(progress)}`, failed: "Failed" }[status];
}

/** The second click of a double click would land on the row that moves up. */
const once = (act) => (event) => event.detail < 2 && act();

const row = (name, about, status, ...buttons) =>
  h("li", {}, h("div", { class: "about" }, name, about), status, h("div", { class: "toolbar" }, buttons));

export function transferRow(transfer) {
  const status = h("div", { class: "standing" });
  const [again, cancel] = [button("Try again", once(transfer.retry)), button("", once(transfer.cancel))];
  let shownError;
  function update({ error, progress }) {
    if (error && error === shownError) return;
    shownError = error;
    show(
      status,
      error
        ? h("span", { class: "problem", role: "alert" }, `Not uploaded: ${error.message}`)
        : [`Uploading… ${percent(progress)}`, h("progress", { value: progress })],
    );
    again.hidden = !error;
    cancel.textContent = error ? "Dismiss" : "Cancel";
  }
  const element = row(h("b", {}, transfer.name), h("small", {}, transfer.model), status, again, cancel);
  return { element, update };
}

export function analysisRow(analysis, onchoose, onremove) {
  const name = button(fileName(analysis), () => onchoose(analysis), { class: "plain" });
  const [status, remove] = [
    h("div", { class: "standing" }),
    button(
      "",
      once(() => onremove(analysis)),
      { "data-needs": "stream" },
    ),
  ];
  const time = { dateStyle: "medium", timeStyle: "short" };
  const when = analysis.uploaded_at && new Date(analysis.uploaded_at).toLocaleString([], time);
  const about = [analysis.model, duration(analysis.duration_s), when].filter(Boolean).join(" · ");
  const element = row(name, h("small", {}, about), status, remove);
  function update(next, chosenId) {
    name.setAttribute("aria-pressed", next.id === chosenId);
    show(status, standing(next), next.status === "running" && h("progress", { value: next.progress }));
    status.classList.toggle("problem", next.status === "failed" || next.warnings.length > 0);
    remove.textContent = hasEnded(next) ? "Delete" : "Cancel";
  }
  return { element, update };
}

/** A plain link could not carry the token. */
function downloadButton(analysis) {
  const problem = h("span", { class: "problem", role: "alert" });
  async function download() {
    const response = await request(`${analysisPath(analysis)}/result`, { format: "csv" });
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${fileName(analysis).replace(/\.\w+$/, "")} ${analysis.model}.csv` }).click();
    URL.revokeObjectURL(href);
  }
  const onclick = () =>
    download().then(
      () => show(problem),
      (error) => show(problem, error.message),
    );
  return [button("Download CSV", onclick), problem];
}

export function analysisCard(analysis, coloured) {
  const { status, model, duration_s, warnings, error } = analysis;
  // The last sample may outlast the video.
  const segments = analysis.segments.map((one) => ({ ...one, end_s: Math.min(one.end_s, duration_s) }));
  const phases = coloured(analysis.phases);
  const rows = segments.map(({ start_s, end_s, phase }) => [
    phaseChip(phase, colouring(phases)),
    clock(start_s),
    clock(end_s),
    duration(end_s - start_s),
  ]);
  const ending = warnings.length ? `Analysed up to ${clock(duration_s)}, where the file ends.` : "Finished.";
  const problems = [...warnings, ...(error ? [error] : [])];
  return card(
    [fileName(analysis), " ", offlineBadge(analysis.offline)],
    `Phases by ${model}`,
    problems.map((text) => h("p", { class: "notice bad", role: "alert" }, text)),
    status !== "failed" && [
      h(
        "div",
        { class: "toolbar" },
        h("span", { role: "status" }, status === "done" ? ending : standing(analysis)),
        status === "done" && downloadButton(analysis),
      ),
      duration_s > 0 && growingTimeline({ ...analysis, segments }, duration_s, phases),
      status === "done" && !rows.length && h("p", { class: "notice" }, "No surgery was seen in this video."),
      rows.length > 0 && table(["Phase", "Start", "End", "Duration"], rows),
    ],
  );
}
