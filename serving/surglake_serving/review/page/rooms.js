// Every room at a glance: its name, picture, phase and age.
import { h, percent, show } from "../charts/dom.js";
import { colouring, footageChip, phaseChip } from "../charts/ribbons.js";
import { keyedList } from "./served.js";
import { paint } from "./viewer.js";

/** As the server's QUIET_S. */
const QUIET_S = 5;

export const roomName = ({ room, id }) => room ?? `Stream ${id.slice(0, 6)}`;

/** It may still have no phase: the camera is often on long before the operation starts. */
export const hasAnswered = ({ time_s }) => time_s !== null;

export const isStalled = ({ silent_s, fps }) => silent_s > QUIET_S + 1 / fps;

export function age(seconds) {
  const [whole, minutes] = [Math.floor(seconds), Math.floor(seconds / 60)];
  if (whole < 120) return `${whole} s`;
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A model holds its phase until the case for another is clear. Null unless it is doing so. */
export function heldAgainst({ phase, probabilities }) {
  if (!probabilities) return phase && "Held: no surgery on screen";
  const [name, share] = Object.entries(probabilities).reduce((best, one) => (one[1] > best[1] ? one : best));
  return share > probabilities[phase] ? `Held: ${name} is more probable (${percent(share)})` : null;
}

/** Such as "About 12 min left (8 to 21)". Null from a model that gives no remaining time. */
export function timeLeft({ remaining_s, remaining_low_s, remaining_high_s }) {
  if (typeof remaining_s !== "number") return null;
  const [likely, low, high] = [remaining_s, remaining_low_s, remaining_high_s].map((s) => Math.round(s / 60));
  return high < 1 ? "Under a minute left" : `About ${Math.max(likely, 1)} min left (${low} to ${high})`;
}

function freshness(stream) {
  if (!hasAnswered(stream)) return `No frame in ${age(stream.silent_s)}`;
  return isStalled(stream) ? `Silent for ${age(stream.silent_s)}` : `${age(stream.silent_s)} ago`;
}

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** `picture(stream)` fetches its latest frame. `draw` takes the streams and the chosen one's id. */
export function createRooms(coloured, picture, onchoose) {
  const element = h("div", { class: "rooms" });

  function tile() {
    const canvas = h("canvas", { class: "picture", width: 0, height: 0 });
    const [name, phase, footage, left] = ["b", "span", "span", "span"].map((tag) => h(tag));
    const [held, seen] = [h("small"), h("small")];
    const button = h(
      "button",
      { type: "button", class: "room", onclick: () => onchoose(stream) },
      canvas,
      h("span", { class: "about" }, name, phase, footage, left, held, seen),
    );
    let [stream, painted_s, fetching] = [null, null, false];

    async function refreshPicture() {
      if (fetching || painted_s === stream.time_s || !hasAnswered(stream) || !isInSight(button)) return;
      const { time_s } = stream;
      fetching = true;
      try {
        paint(canvas, await picture(stream));
        painted_s = time_s;
      } catch {
        paint(canvas, null); // An old picture must not stand beside a new phase.
      }
      fetching = false;
    }

    function update(next, chosenId, isCurrent) {
      stream = next;
      button.setAttribute("aria-pressed", stream.id === chosenId);
      button.classList.toggle("stalled", isStalled(stream));
      show(name, roomName(stream));
      show(phase, stream.phase && phaseChip(stream.phase, colouring(coloured(stream.phases))));
      show(footage, footageChip(stream.footage));
      show(left, timeLeft(stream));
      show(held, heldAgainst(stream));
      show(seen, freshness(stream));
      if (isCurrent) refreshPicture();
    }
    return { element: button, update };
  }
  return { element, draw: keyedList(element, tile) };
}
