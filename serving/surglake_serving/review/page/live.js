// Watch the streams that cameras or `surglake stream` are sending to this server.
import { card, clock, h, percent, show } from "../charts/dom.js";
import { bars, colouring, footageChip, phaseChip } from "../charts/ribbons.js";
import { getImage, getJson } from "./api.js";
import { note } from "./navigation.js";
import { age, createRooms, hasAnswered, heldAgainst, isStalled, roomName, timeLeft } from "./rooms.js";
import { growingTimeline, keepPolling, noModel, promptly, servedModels } from "./served.js";
import { empty, loading, shellWord } from "./states.js";
import { liveTools } from "./tools.js";
import { createViewer } from "./viewer.js";

const POLL_MS = 500;

const path = ({ id }) => `v1/streams/${encodeURIComponent(id)}`;

const byName = (one, other) => roomName(one).localeCompare(roomName(other), "en", { numeric: true });

/** A room's name outlasts its streams. Another room is never swapped in for one that has ended. */
function chosenOf(streams, parameters) {
  if (parameters.has("stream")) return streams.find(({ id }) => id === parameters.get("stream"));
  const named = streams.filter(({ room }) => room !== null && room === parameters.get("room"));
  return named.find((stream) => !isStalled(stream)) ?? named.at(-1);
}

function reading(stream, phases) {
  const colourOf = colouring(phases);
  const sure = stream.confidence === null ? "" : `, ${percent(stream.confidence)} confident`;
  const phase = stream.phase ? phaseChip(stream.phase, colourOf) : h("span", {}, "No surgery yet");
  const inView = stream.graph?.nodes.map((node) => node.class_name).join(", ");
  return [
    h("div", { class: "reading large" }, h("small", {}, `${stream.model} at ${clock(stream.time_s)}${sure}`), phase),
    footageChip(stream.footage),
    h("p", { class: "held" }, heldAgainst(stream)),
    timeLeft(stream) && h("p", { class: "time-left" }, timeLeft(stream)),
    liveTools(stream.tools),
    stream.probabilities &&
      bars(
        stream.phases.map((name) => [name, stream.probabilities[name]]),
        colourOf,
      ),
    stream.graph && h("p", { class: "note" }, `In view: ${inView || "nothing"}`),
  ];
}

export async function liveView(parameters, signal) {
  const [models, coloured] = await servedModels(signal);
  const online = models.find(({ offline }) => !offline);
  if (!online) return noModel();
  const picture = (stream) => getImage(`${path(stream)}/frame`, {}, promptly(signal));
  const [viewer, rooms] = [createViewer(), createRooms(coloured, picture, choose)];
  const [trouble, state, title, timeline] = [h("div"), h("div", {}, loading()), h("h2"), h("div")];
  const [now, silence] = [h("aside", { class: "card" }), h("p", { class: "notice bad", role: "alert" })];
  const stage = h(
    "div",
    { class: "stack chosen-room", hidden: true },
    h("div", { class: "toolbar" }, title, silence),
    h("div", { class: "stage" }, viewer.element, now),
    timeline,
  );
  let [listed, drawn, said] = [null, null, null];

  function choose({ id, room }) {
    const isOnly = room !== null && listed.streams.filter((stream) => stream.room === room).length === 1;
    note({ room, stream: isOnly ? null : id });
    drawRooms();
  }

  function sayMissing(text) {
    if (text === said) return; // Its command may be being selected.
    const command = `surglake stream VIDEO --model ${shellWord(online.name)} --server ${location.origin}`;
    show(state, (said = text) && empty(text, "Send a file, camera or RTSP feed:", command));
  }

  /** Ages go on growing while the server does not answer: an old answer must never pass for the current one. */
  function drawRooms(isCurrent = false) {
    if (!listed) return;
    const passed_s = (performance.now() - listed.at_ms) / 1000;
    const streams = listed.streams.map((stream) => ({ ...stream, silent_s: stream.silent_s + passed_s }));
    const chosen = chosenOf(streams, parameters);
    rooms.draw(streams, chosen?.id, isCurrent);
    stage.hidden = !chosen || chosen.id !== drawn?.id;
    if (chosen) {
      const isSilent = isStalled(chosen);
      stage.classList.toggle("stalled", isSilent);
      show(title, roomName(chosen));
      show(silence, isSilent && `No new frame for ${age(chosen.silent_s)}.`).hidden = !isSilent;
      sayMissing(false);
    } else if (parameters.has("stream")) sayMissing("That stream has ended");
    else
      sayMissing(
        parameters.has("room") ? `${parameters.get("room")} is not streaming` : "No stream is running",
      );
  }

  async function drawChosen(summary) {
    if (summary.id === drawn?.id && summary.time_s === drawn.time_s) return;
    const [stream, image] = await Promise.all([
      getJson(path(summary), {}, promptly(signal)),
      hasAnswered(summary) ? picture(summary) : null,
    ]);
    viewer.draw(image);
    if (!image) viewer.say(`Waiting for the ${hasAnswered(stream) ? "next" : "first"} frame…`);
    const phases = coloured(stream.phases);
    const span_s = 60 * Math.ceil((1.1 * stream.time_s + 1) / 60);
    show(now, hasAnswered(stream) && reading(stream, phases));
    show(timeline, hasAnswered(stream) && card("So far", null, growingTimeline(stream, span_s, phases)));
    drawn = summary;
  }

  keepPolling(signal, POLL_MS, trouble, async () => {
    const streams = (await getJson("v1/streams", {}, promptly(signal))).sort(byName);
    signal.throwIfAborted();
    listed = { streams, at_ms: performance.now() };
    if (streams.length && !parameters.has("room") && !parameters.has("stream")) choose(streams[0]);
    drawRooms(true);
    const chosen = chosenOf(streams, parameters);
    if (!chosen) return;
    await drawChosen(chosen)
      .catch((error) => {
        drawn = null;
        throw error;
      })
      .finally(drawRooms);
  });
  const ticking = setInterval(drawRooms, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(ticking));
  return [h("h1", {}, "Live"), trouble, rooms.element, state, stage];
}
