// Where the followed model is wrong by the labels on screen. The server says, as it would in a score.
import { getJson } from "./api.js";

const NONE = { against: null, stretches: [] };
/** A dragged boundary changes the labels many times a second. */
const SETTLE_MS = 100;

/** Call `update` when the labels or the model change; `onFound` then gets the answer. */
export function followDisagreements(view, signal, onFound) {
  let latest = Promise.resolve(NONE);

  async function ask() {
    const { key, model, draft, surgery } = view;
    if (!model) return NONE;
    const labels = (draft ?? surgery.labels.segments).filter(([, , phase]) => phase !== null);
    const other = surgery.models.find((one) => one !== model);
    const options = { method: "POST", json: labels.map((segment) => segment.slice(0, 4)), signal };
    const question = { ...key, model: model.name, other: other?.name };
    return getJson("review/api/disagreements", question, options).catch((error) => ({ ...NONE, error }));
  }

  const disagreements = {
    found: NONE,
    update() {
      disagreements.found = NONE;
      const mine = (latest = (async () => {
        await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
        const found = mine === latest && (await ask());
        if (mine !== latest) return latest;
        onFound((disagreements.found = found));
        return found;
      })());
    },
    async starts() {
      if (disagreements.found.error) disagreements.update();
      return (await latest).stretches.map(([start_s]) => start_s);
    },
  };
  return disagreements;
}
