// Tags and timestamps are saved behind the labeller's back, in order. Each waits here until the server has it.
import { count, h, show } from "../charts/dom.js";
import { request } from "./api.js";
import { button, failure } from "./states.js";

const STORE_KEY = "surglake-outbox";
const [TIMEOUT_MS, RETRY_MS] = [20_000, 3000];

/** The tab's own store outlasts a reload, and goes with the tab. */
const { waiting, refused } = JSON.parse(sessionStorage.getItem(STORE_KEY)) ?? { waiting: [], refused: [] };
let [sending, trouble, retrying] = [null, null, null];

/** Empty for as long as all goes well. */
export const outboxNotice = h("div", { class: "outbox" });

/** The same request would fare no better, and must not hold up those behind it. */
const isRefusal = (error) => [403, 404, 409, 413, 422].includes(error.status);

function changed() {
  sessionStorage.setItem(STORE_KEY, JSON.stringify({ waiting, refused }));
  const alert = (...content) => h("p", { class: "notice bad", role: "alert" }, content);
  // A token may be half typed.
  if (trouble?.status === 401 && outboxNotice.querySelector("form")) return;
  show(
    outboxNotice,
    trouble &&
      alert(
        `${count(waiting.length, "answer")} not saved yet. ${trouble.message.replace(/\.?$/, ".")} `,
        "This tab keeps them and tries again, so you can go on.",
      ),
    trouble?.status === 401 && failure(trouble, flush),
    refused.length > 0 &&
      alert(
        `The server refused ${count(refused.length, "answer")}: ${refused.at(-1).why} `,
        button("Try again", () => (waiting.unshift(...refused.splice(0)), flush())),
        " ",
        button("Discard", () => (refused.splice(0), changed())),
      ),
  );
}

async function sendAll() {
  while (waiting.length) {
    const [change] = waiting;
    const options = { method: "PUT", json: change.json, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const error = await request(`review/api/${change.path}`, change.key, options).then(
      () => null,
      (error) => error,
    );
    trouble = error && !isRefusal(error) ? error : null;
    if (!trouble) waiting.splice(waiting.indexOf(change), 1);
    if (error && !trouble) refused.push({ ...change, why: error.message });
    changed();
    if (trouble) return void (retrying = setTimeout(flush, RETRY_MS));
  }
}

/** Resolves when everything is saved, or cannot be just now. */
export function flush() {
  clearTimeout(retrying);
  changed();
  return (sending ??= sendAll().finally(() => (sending = null)));
}

/** `json.time_s` and `key` say which moment this is about. The latest word on a moment stands. */
export function post(path, key, json) {
  const place = (change) => JSON.stringify([change.path, change.key, change.json.time_s]);
  const change = { path, key, json };
  refused.splice(0, Infinity, ...refused.filter((other) => place(other) !== place(change)));
  waiting.push(change);
  return flush();
}

addEventListener("beforeunload", (event) => waiting.length + refused.length > 0 && event.preventDefault());
flush();
