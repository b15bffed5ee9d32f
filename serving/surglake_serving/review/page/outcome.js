// What the editor says once the server has answered, or has not.
import { count, h } from "../charts/dom.js";
import { isTruth } from "./edits.js";
import { failure } from "./states.js";

const USES = {
  train: "The next fit learns from it.",
  val: "The next fit is validated on it.",
  test: "This is a test video: it counts in scores, and never in training.",
};

function effect({ segments, split, corrected, is_own }) {
  if (is_own) return ["These labels are your own. No model learns from them until they are adjudicated."];
  const unconfirmed = segments.filter((segment) => !isTruth(segment)).length;
  if (!segments.length) return ["The video now has no phase labels."];
  if (unconfirmed === segments.length) return ["No segment is confirmed yet, so no fit or score uses it."];
  return [
    !corrected && "It follows the label file.",
    USES[split],
    unconfirmed > 0 && `That leaves out ${count(unconfirmed, "unconfirmed segment")}.`,
  ];
}

function success({ saved, isNew, mergedWith }, unsaved) {
  const merging = mergedWith ? `, merged with version ${mergedWith.version} by ${mergedWith.author}` : "";
  return [
    isNew
      ? [`Saved as version ${saved.version}${merging}.`, effect(saved)]
      : `There was nothing new to save: version ${saved.version} stands.`,
    saved.latest_version > saved.version && `Version ${saved.latest_version} has been saved since.`,
    unsaved && "Your later edits are not saved yet.",
  ];
}

function problem({ error, kind, mayBeSaved }, hasDraft) {
  const cause = error.message.replace(/\.?$/, ".");
  if (kind === "load") return ["The labels could not be loaded.", cause];
  if (!mayBeSaved) return ["Not saved.", cause];
  const advice = hasDraft
    ? "Your edits are still here, and it is safe to save again."
    : "It is safe to try again.";
  return ["The save may or may not have arrived.", cause, advice];
}

/** `dismiss` is called once a new token has been typed. */
export function outcomeNotice({ outcome, draft, busy }, unsaved, dismiss) {
  // With a draft the Save button says this, so that the ribbons do not move from under a hand.
  if (busy && !draft)
    return h("p", { class: "notice", role: "status" }, busy === "save" ? "Saving…" : "Loading…");
  if (!outcome) return null;
  if (outcome.error?.status === 401) return failure(outcome.error, dismiss);
  const sentences = outcome.error ? problem(outcome, draft !== null) : success(outcome, unsaved);
  const look = outcome.error
    ? { class: "notice bad", role: "alert" }
    : { class: "notice good", role: "status" };
  return h("p", look, sentences.flat(2).filter(Boolean).join(" "));
}
