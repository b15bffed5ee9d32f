// What the Upload and Live views share: the served models, polling, and lists and timelines that keep changing.
import { h, show } from "../charts/dom.js";
import { colouring, lane, legend, ribbon, timeAxis } from "../charts/ribbons.js";
import { getJson, poll } from "./api.js";
import { empty, failure } from "./states.js";

const TIMEOUT_MS = 10_000;

export const noModel = () =>
  empty(
    "No model is being served",
    "Train one. This server takes it up by itself, so then reload the page.",
    "surglake fit PATH --name MODEL",
  );

/** The served models, and a function that gives a list of phase names their colours. */
export async function servedModels(signal) {
  const [models, palette] = await Promise.all(
    ["v1/models", "review/api/palette"].map((path) => getJson(path, {}, { signal })),
  );
  return [models, (names) => names.map((name, index) => ({ name, colour: palette[index % palette.length] }))];
}

/** Options for a request that ends with the view, or when a stalled server has had long enough. */
export const promptly = (signal) => ({ signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]) });

/** Call `step` until the view is left. While it fails, `trouble` says so, and the rest stays on screen. */
export function keepPolling(signal, interval_ms, trouble, step) {
  let said = null;
  poll(signal, interval_ms, async () => {
    const error = await step().then(
      () => null,
      (error) => error,
    );
    if (signal.aborted || error?.message === said) return false;
    said = error?.message;
    if (error?.status === 401)
      return show(
        trouble,
        failure(error, () => location.reload()),
      );
    if (error && error.status === undefined) console.error(error);
    const text = error && `That did not work, and is being tried again. ${error.message}`;
    show(trouble, error && h("p", { class: "notice bad", role: "alert" }, text));
  });
}

/**
 * A function that draws items into `element`. Each `id` keeps its own element, and so its focus and clicks.
 * `create(item)` gives {element, update(item, ...rest)}.
 */
export function keyedList(element, create) {
  let entries = new Map();
  return (items, ...rest) => {
    entries = new Map(items.map((item) => [item.id, entries.get(item.id) ?? create(item)]));
    const wanted = new Set([...entries.values()].map((entry) => entry.element));
    for (const child of [...element.children]) if (!wanted.has(child)) child.remove();
    [...wanted].forEach(
      (child, at) =>
        element.children[at] === child || element.insertBefore(child, element.children[at] ?? null),
    );
    for (const item of items) entries.get(item.id).update(item, ...rest);
  };
}

/** Of a stream or an analysis. */
export function growingTimeline({ model: name, segments, footage_segments }, duration_s, phases) {
  const footage = footage_segments.map(({ start_s, end_s, footage: kind }) => [start_s, end_s, kind]);
  const parts = segments.map(({ start_s, end_s, phase }) => [start_s, end_s, phase]);
  const lanes = [
    lane(h("span", { title: name }, name), ribbon(parts, duration_s, colouring(phases), { footage })),
    lane("", timeAxis(duration_s)),
  ];
  return [h("div", {}, lanes), legend(phases, footage)];
}
