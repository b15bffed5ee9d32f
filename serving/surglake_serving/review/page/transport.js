// The surgery view's controls for playing and stepping, and its clock.
import { choice, clock, duration, h, show } from "../charts/dom.js";
import { chosen, note } from "./navigation.js";
import { button } from "./states.js";

const SPEEDS = [1, 4, 16, 60];
const SLOW_MOTION = 0.25;

/** With hundredths, for a time that may lie between two samples. */
export const fineClock = (time_s) => `${clock(time_s)}.${String(Math.floor((time_s % 1) * 100 + 1e-4) % 100).padStart(2, "0")}`;

const stepper = (name, move, [back, forward] = ["‹", "›"], labels = [`Previous ${name}`, `Next ${name}`]) =>
  h(
    "div",
    { class: "stepper" },
    button(back, () => move(-1), { "aria-label": labels[0] }),
    h("span", {}, name),
    button(forward, () => move(1), { "aria-label": labels[1] }),
  );

/** `moves` are functions of a direction. */
export function createTransport({ surgery, playhead, reel }, moves) {
  const speeds = reel ? [SLOW_MOTION, ...SPEEDS] : SPEEDS;
  playhead.speed = Number(chosen("speed", [SLOW_MOTION, ...SPEEDS].map(String), reel ? 1 : 4));
  const [time, trouble] = [h("output"), h("div")];
  const play = button("Play", () => playhead.toggle(), { class: "play" });
  const sampleName = reel ? `${Number((surgery.times_s[1] ?? 1).toPrecision(2))} s` : "frame";
  const fine = reel && stepper(`1/${Math.round(reel.fps)} s`, moves.fine);

  function draw() {
    const isFine = playhead.exact_s !== null && !playhead.playing;
    show(time, h("b", {}, (isFine ? fineClock : clock)(playhead.time_s)), ` / ${duration(surgery.duration_s)}`);
  }
  function drawTrouble() {
    fine.hidden = Boolean(reel.error);
    const again = button("Try again", () => (reel.forget(), drawTrouble()), { class: "plain" });
    const cause = reel.error?.message.replace(/\.?$/, ".");
    show(trouble, cause && h("p", { class: "notice" }, `Only this surgery's samples can be shown. ${cause} `, again));
  }
  playhead.addEventListener("playing", () => (show(play, playhead.playing ? "Pause" : "Play"), draw()));
  playhead.addEventListener("move", draw);
  reel?.addEventListener("failed", drawTrouble);
  draw();
  const options = [...new Set([...speeds, playhead.speed])].map((speed) => [speed, speed < 1 ? "¼×" : `${speed}×`]);
  const controls = [
    play,
    time,
    choice("Speed", options, playhead.speed, (speed) => note({ speed: (playhead.speed = speed) })),
    fine,
    stepper(sampleName, moves.frame, undefined, ["Previous frame", "Next frame"]),
    stepper("boundary", moves.boundary),
    (surgery.models.length > 0 || surgery.annotators.length > 1) && stepper("disagreement", moves.disagreement),
    stepper("zoom", (direction) => moves.zoom(2 ** direction), ["−", "+"], ["Zoom out", "Zoom in"]),
  ];
  return { controls, trouble };
}
