// Watch a stream that a camera or `surglake stream` is sending to this server.
import { card, clock, h, percent, show } from "../charts/dom.js";
import { bars, colouring, phaseChip } from "../charts/ribbons.js";
import { getImage, getJson, poll } from "./api.js";
import { growingTimeline, noModel, servedModels } from "./served.js";
import { button, empty, failure, loading, shellWord } from "./states.js";
import { createViewer } from "./viewer.js";

const STALL_MS = 5000;

export async function liveView(parameters, signal) {
  const [models, coloured] = await servedModels(signal);
  const online = models.find(({ offline }) => !offline);
  if (!online) return noModel();
  const viewer = createViewer();
  const [tabs, state, now, timeline] = [
    h("div", { class: "toolbar" }),
    h("div", {}, loading()),
    h("aside", { class: "card" }),
    h("div"),
  ];
  const stage = h(
    "div",
    { class: "stack", hidden: true },
    h("div", { class: "stage" }, viewer.element, now),
    timeline,
  );
  let [chosen, listed, seen] = [parameters.get("stream"), null, {}];

  const promptly = () => ({ signal: AbortSignal.any([signal, AbortSignal.timeout(2 * STALL_MS)]) });

  function drawTabs(streams) {
    const key = JSON.stringify([streams.map(({ id }) => id), chosen]);
    if (key === listed) return;
    listed = key;
    const tab = ({ id, record_as }) =>
      button(record_as ?? `Stream ${id.slice(0, 6)}`, () => (chosen = id), {
        class: id === chosen && "primary",
      });
    show(tabs, streams.map(tab));
  }

  async function drawStream(id) {
    const path = `v1/streams/${encodeURIComponent(id)}`;
    const stream = await getJson(path, {}, promptly());
    if (stream.time_s !== seen.time_s || id !== seen.id) {
      viewer.draw(stream.phase && (await getImage(`${path}/frame`, {}, promptly())));
      seen = { id, time_s: stream.time_s, at_ms: performance.now() };
    }
    const phases = coloured(stream.phases);
    const quiet_ms = performance.now() - seen.at_ms;
    // An old answer must never pass for the current one.
    show(
      state,
      quiet_ms > STALL_MS + 1000 / stream.fps &&
        h("p", { class: "notice", role: "alert" }, `No new frame for ${Math.round(quiet_ms / 1000)} s.`),
    );
    if (!stream.phase) return [viewer.say("Waiting for the first frame…"), show(now), show(timeline)];
    const colourOf = colouring(phases);
    const caption = `${stream.model} at ${clock(stream.time_s)}, ${percent(stream.confidence)} confident`;
    show(
      now,
      h("div", { class: "reading large" }, h("small", {}, caption), phaseChip(stream.phase, colourOf)),
      bars(
        stream.phases.map((name) => [name, stream.probabilities[name]]),
        colourOf,
      ),
      stream.graph &&
        h(
          "p",
          { class: "note" },
          `In view: ${stream.graph.nodes.map((node) => node.class_name).join(", ") || "nothing"}`,
        ),
    );
    const span_s = 60 * Math.ceil((1.1 * stream.time_s + 1) / 60);
    show(timeline, card("So far", null, growingTimeline(stream.model, stream.segments, span_s, phases)));
  }

  poll(signal, 500, async () => {
    try {
      const streams = await getJson("v1/streams", {}, promptly());
      const ids = streams.map(({ id }) => id);
      // Another room's stream is never swapped in for one that has ended.
      chosen ??= ids[0];
      drawTabs(streams);
      if (ids.includes(chosen)) await drawStream(chosen);
      else {
        const command = `surglake stream VIDEO --model ${shellWord(online.model)} --server ${location.origin}`;
        show(
          state,
          empty(
            chosen ? "That stream has ended" : "No stream is running",
            "Send a file, camera or RTSP feed:",
            command,
          ),
        );
      }
      stage.hidden = !ids.includes(chosen);
    } catch (error) {
      stage.hidden = true;
      if (!signal.aborted) show(state, failure(error, error.status === 401 && (() => location.reload())));
      return error.status === 401;
    }
  });
  return [h("div", { class: "toolbar" }, h("h1", {}, "Live"), tabs), state, stage];
}
