// All of the editor's state, and every change to it. Nothing here touches the document.
import { ApiError, getJson } from "./api.js";
import { sameLabels, toDraft, toSegments } from "./edits.js";
import { merge } from "./merge.js";

const TIMEOUT_MS = 20_000;

const CLOSED = {
  /** The labels being edited, which descend from `saved`, and the drafts for Undo and Redo. */
  draft: null,
  past: [],
  future: [],
  /** A newer version that clashes with the draft, and the side that is chosen for each conflict. */
  rival: null,
  choices: [],
  /** A save that may or may not have arrived. It is sent again, unchanged, before any other. */
  unanswered: null,
  /** Every version, while they are on show. */
  history: null,
};

/** The server has certainly stored nothing, and the same request would fare no better. */
const isRefusal = (error) => [404, 409, 413, 422].includes(error.status);

export class Labelling {
  #path;
  #key;
  #duration_s;
  #onChange;

  /** `onChange(before)` follows every change of `state`, which is replaced and never altered. */
  constructor(key, { labels, duration_s }, onChange) {
    this.#path = labels.is_own ? "review/api/own-labels" : "review/api/labels";
    [this.#key, this.#duration_s, this.#onChange] = [key, duration_s, onChange];
    this.state = { ...CLOSED, saved: labels, busy: false, outcome: null };
  }

  get unsaved() {
    const { draft, saved, unanswered } = this.state;
    return draft !== null && (unanswered !== null || !sameLabels(draft, saved.segments));
  }

  /** The draft and `rival` as one. */
  merged(choices = this.state.choices, rival = this.state.rival) {
    return merge(this.state.saved.segments, this.state.draft, rival.segments, choices);
  }

  get undecided() {
    const { rival, choices } = this.state;
    return rival !== null && this.merged().conflicts.some((_, index) => !choices[index]);
  }

  start() {
    this.#set({ draft: this.#toDraft(this.state.saved.segments), outcome: null });
  }

  /** With `amend`, this edit and the last are one step for Undo. */
  edit(draft, amend = false) {
    const { past, draft: before } = this.state;
    this.#set({ draft, past: amend ? past : [...past, before], future: [], choices: [] });
  }

  undo() {
    const { past, draft, future } = this.state;
    if (past.length)
      this.#set({ draft: past.at(-1), past: past.slice(0, -1), future: [...future, draft], choices: [] });
  }

  redo() {
    const { past, draft, future } = this.state;
    if (future.length)
      this.#set({ draft: future.at(-1), past: [...past, draft], future: future.slice(0, -1), choices: [] });
  }

  choose(index, side) {
    this.#set({ choices: Object.assign([...this.state.choices], { [index]: side }) });
  }

  /** Drop the draft, or put the history away. */
  async close() {
    const { rival, unanswered } = this.state;
    this.#set({ ...CLOSED, outcome: null });
    if (rival || unanswered) await this.#work("load", () => this.#reload());
  }

  /** Save the draft, merged with whatever others have saved since. Editing may go on meanwhile. */
  save(author) {
    return this.#work("save", async () => {
      let mergedWith = this.state.rival && this.#takeIn(this.state.rival);
      let sent = await this.#sendAgain();
      while (!sent) {
        const segments = toSegments(this.state.draft);
        const json = { author, base_version: this.state.saved.version, segments };
        sent = await this.#send({ path: segments.length ? "" : "/clear", json }).catch((error) => {
          if (error.status !== 409) throw error;
        });
        if (sent) break;
        const rival = await this.#ask("");
        if (this.merged([], rival).conflicts.length) return this.#set({ rival, choices: [] });
        mergedWith = this.#takeIn(rival);
      }
      const { saved, draft } = this.state;
      const outcome = { saved, mergedWith, isNew: saved.version > sent.json.base_version };
      if (!sameLabels(draft, sent.json.segments)) return this.#set({ outcome });
      this.#set({ ...CLOSED, outcome });
      // The save has arrived, so a failure here is not worth an alarm.
      if (saved.latest_version > saved.version) await this.#reload().catch(() => {});
    });
  }

  showHistory() {
    return this.#work("load", () => this.#reload(true));
  }

  /** Change the labels as a whole: `path` is "/restore", with a `version`, "/clear" or "/file". */
  replace(path, author, version) {
    return this.#work("save", async () => {
      const json = { author, base_version: this.state.history.versions[0]?.version ?? 0, version };
      try {
        const saved = await this.#ask(path, { method: "PUT", json });
        this.#set({ saved, history: null, outcome: { saved, isNew: saved.version > json.base_version } });
      } catch (error) {
        if (error.status === 409) await this.#reload(true);
        throw error;
      }
    });
  }

  #set(changes) {
    const before = this.state;
    this.state = { ...before, ...changes };
    this.#onChange(before);
  }

  #toDraft(segments) {
    return toDraft(segments, this.#duration_s);
  }

  /** One request or chain of them at a time. `busy` names its kind meanwhile. */
  async #work(kind, job) {
    if (this.state.busy) return;
    this.#set({ busy: kind, outcome: null });
    try {
      await job();
    } catch (error) {
      const mayBeSaved = kind === "save" && !(error.status >= 400 && error.status < 500);
      this.#set({ outcome: { error, kind, mayBeSaved } });
    }
    this.#set({ busy: false });
  }

  async #ask(path, options) {
    const patience = new AbortController();
    const late = new ApiError(0, { detail: `The server gave no answer in ${TIMEOUT_MS / 1000} s.` });
    const timer = setTimeout(() => patience.abort(), TIMEOUT_MS);
    try {
      return await getJson(this.#path + path, this.#key, { ...options, signal: patience.signal });
    } catch (error) {
      if (patience.signal.aborted) throw late;
      throw error instanceof ApiError ? error : new ApiError(0);
    } finally {
      clearTimeout(timer);
    }
  }

  async #reload(withHistory = false) {
    const [saved, history] = await Promise.all([this.#ask(""), withHistory ? this.#ask("/history") : null]);
    // A draft that was begun meanwhile descends from the older version.
    if (!this.state.draft) this.#set({ saved, history });
  }

  async #send(change) {
    this.#set({ unanswered: change });
    try {
      this.#set({
        saved: await this.#ask(change.path, { method: "PUT", json: change.json }),
        unanswered: null,
      });
      return change;
    } catch (error) {
      if (isRefusal(error)) this.#set({ unanswered: null });
      throw error;
    }
  }

  /** Settle an unanswered save, which the server knows if it has it. Returns it if it held the whole draft. */
  async #sendAgain() {
    const { unanswered, draft } = this.state;
    if (!unanswered) return null;
    try {
      await this.#send(unanswered);
      return sameLabels(draft, unanswered.json.segments) ? unanswered : null;
    } catch (error) {
      if (isRefusal(error)) return null;
      throw error;
    }
  }

  /** Move the draft onto `rival`. Older drafts go: an Undo must never take back someone else's edit. */
  #takeIn(rival) {
    const draft = this.#toDraft(this.merged(this.state.choices, rival).segments);
    this.#set({ ...CLOSED, saved: rival, draft, past: [this.#toDraft(rival.segments)] });
    return rival;
  }
}
