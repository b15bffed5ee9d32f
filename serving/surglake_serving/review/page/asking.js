// The queue on screen: one frame, one question, and a key for each thing to do.
import { quantile } from "../charts/charts.js";
import { clock, count, duration, h, show } from "../charts/dom.js";
import { authorField } from "./author.js";
import { indexOf, keyList, onKeys } from "./keys.js";
import { link } from "./navigation.js";
import { post } from "./outbox.js";
import { Queue } from "./queue.js";
import { HIDDEN } from "./reveal.js";
import { button, empty, failure } from "./states.js";
import { createViewer } from "./viewer.js";

/** `onAnswers(items)` is told all that have been answered here, after each change. */
export function createAsking(question, { dataset, what, first, whenEmpty, onAnswers }, signal) {
  const queue = new Queue({ dataset, what, first, guessAt: question.guessAt, signal });
  const [viewer, author] = [createViewer(), authorField()];
  const [about, remark, pace, instead] = [h("div", { class: "toolbar" }), h("p", { class: "note" }), h("small", { class: "push" }), h("div")];
  /** What is on screen, and its keys. Null while a frame loads, so that no key answers one that was not seen. */
  let [shown, keys, turn] = [null, null, 0];

  async function next() {
    const mine = ++turn;
    [shown, keys] = [null, null];
    viewer.element.setAttribute("aria-busy", true);
    viewer.say("Loading…");
    drawCounts();
    const found = await queue.current().catch((error) => ({ error }));
    if (mine !== turn || signal.aborted) return;
    stage.hidden = !found?.item;
    if (!found) return show(instead, empty(...whenEmpty));
    if (found.error) return show(instead, failure(found.error, next), button("Skip this frame", skipFailed));
    show(instead);
    draw(found);
  }

  function draw(found) {
    const { item, frame, image, guess } = (shown = { ...found, since_ms: performance.now() });
    shown.isVisible = Boolean(image) && !image.isHidden;
    viewer.draw(image);
    viewer.element.setAttribute("aria-busy", false);
    viewer.element.dataset.moment = `${item.video} ${frame.time_s}`;
    if (!shown.isVisible) viewer.say(image ? HIDDEN : "There is no frame at this moment.");
    keys = question.open(shown, viewer, answer);
    const place = link("surgery", { dataset, video: item.video, t: frame.time_s });
    show(
      about,
      h("a", { href: place }, `${item.video}, ${clock(frame.time_s)} of ${duration(frame.duration_s)}`),
      h("small", {}, item.reason),
      pace,
    );
    const unguessed = frame.split === "test" ? "No guess is shown on a test video." : "No model guesses yet.";
    show(remark, guess?.error ? `No guess: ${guess.error.message}` : guess ? `The guess is ${guess.model}'s.` : unguessed);
    accept.disabled = !shown.isVisible || !keys.accept;
  }

  function drawCounts() {
    const answered = queue.past.filter((item) => item.answer);
    const times_s = answered.map((item) => item.taken_s).sort((a, b) => a - b);
    show(pace, answered.length > 0 && `${count(answered.length, "frame")} answered, usually in ${quantile(times_s, 0.5).toFixed(1)} s.`);
    undo.disabled = !queue.past.length;
    onAnswers(answered);
  }

  const send = ({ video, time_s }, said) => post(question.path, { dataset, video }, { author: author.value, time_s, ...said });

  function answer(said) {
    if (!shown?.isVisible || !author.reportValidity()) return;
    const { item, frame, since_ms } = shown;
    Object.assign(item, { time_s: frame.time_s, taken_s: (performance.now() - since_ms) / 1000 });
    // After an Undo the server may still hold the answer that is being taken back.
    item.before ??= frame;
    send(item, said);
    queue.advance(said);
    next();
  }

  function skip() {
    if (!shown) return;
    queue.advance(null);
    next();
  }

  function skipFailed() {
    if (queue.hasItem) queue.advance(null);
    next();
  }

  function goBack() {
    if (!queue.past.length || !author.reportValidity()) return;
    const item = queue.back();
    if (item.answer) send(item, question.undoing(item.before));
    next();
  }

  function move(steps) {
    if (!shown || !question.canMove) return;
    const { item, frame } = shown;
    Object.assign(item, { time_s: Math.max(0, frame.time_s + steps * frame.step_s), before: null });
    next();
  }

  const accept = button(["Save ", h("kbd", {}, "Enter")], () => keys?.accept(), { class: "primary" });
  const undo = button(["Undo ", h("kbd", {}, "Z")], goBack);
  const panel = h(
    "aside",
    { class: "card" },
    h("h2", {}, question.title),
    question.element,
    remark,
    h("div", { class: "toolbar" }, accept, button(["Skip ", h("kbd", {}, "S")], skip), undo, author),
    keyList(question.help),
  );
  const stage = h("div", { class: "stage asking" }, h("div", { class: "viewer-with-legend" }, viewer.element, about), panel);

  onKeys(signal, (event) => {
    const [name, index] = [event.key.toLowerCase(), indexOf(event)];
    if (event.altKey || ((event.ctrlKey || event.metaKey) && name !== "z")) return null;
    const steps = { arrowleft: -1, arrowright: 1 }[name];
    if (steps) return () => move(steps * (event.shiftKey ? 10 : 1));
    const accepting = () => keys?.accept?.();
    const fixed = { enter: accepting, " ": accepting, s: skip, z: goBack, backspace: goBack, x: () => keys?.x?.() };
    const action = fixed[name] ?? (index >= 0 && (() => keys?.choose(index)));
    // A key that is held down would answer frames that nobody has looked at.
    return action && (event.repeat ? () => {} : action);
  });
  addEventListener("reveal", () => (queue.forgetPictures(), next()), { signal });
  next();
  return [stage, instead];
}
