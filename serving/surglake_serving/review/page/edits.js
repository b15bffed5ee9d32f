// Corrections, as pure functions. A draft covers the whole video; an unlabelled stretch has phase null.

/** Put `segment` in place of whatever lay under it. */
function lay(draft, segment) {
  const [from_s, to_s] = segment;
  return [
    ...draft
      .filter(([start_s]) => start_s < from_s)
      .map(([start_s, end_s, ...rest]) => [start_s, Math.min(end_s, from_s), ...rest]),
    segment,
    ...draft
      .filter(([, end_s]) => end_s > to_s)
      .map(([start_s, end_s, ...rest]) => [Math.max(start_s, to_s), end_s, ...rest]),
  ];
}

export function toDraft(segments, duration_s) {
  const draft = [];
  let covered_s = 0;
  for (const segment of segments) {
    if (segment[0] > covered_s) draft.push([covered_s, segment[0], null, "person"]);
    draft.push(segment);
    covered_s = segment[1];
  }
  return covered_s < duration_s ? [...draft, [covered_s, duration_s, null, "person"]] : draft;
}

/** Labelled segments only, with neighbours of one phase joined. A model's never join a person's. */
export function toSegments(draft) {
  const segments = [];
  for (const segment of draft) {
    const [start_s, end_s, phase] = segment;
    const last = segments.at(-1);
    if (last?.[1] === start_s && labelOf(last) === labelOf(segment)) last[1] = end_s;
    else if (phase !== null) segments.push([...segment]);
  }
  return segments;
}

/** Move the start of segment `index`. The side that grows swallows whatever it passes. */
export function moveBoundary(draft, index, to_s) {
  const [before, after] = [draft[index - 1], draft[index]];
  return to_s > after[0] ? lay(draft, before.with(1, to_s)) : lay(draft, after.with(0, to_s));
}

export const split = (draft, time_s) =>
  draft.flatMap((part) =>
    part[0] < time_s && time_s < part[1] ? [part.with(1, time_s), part.with(0, time_s)] : [part],
  );

export const relabel = (draft, segment, phase) => lay(draft, [segment[0], segment[1], phase, "person"]);

export const acceptModel = (segments, duration_s) =>
  toDraft(
    segments
      .filter(([start_s]) => start_s < duration_s)
      .map(([start_s, end_s, phase]) => [start_s, Math.min(end_s, duration_s), phase, "model"]),
    duration_s,
  );

/** A label, without who gave it. It matters only whether a model did, since that is not truth. */
export const labelOf = ([, , phase = null, origin] = []) =>
  phase === null ? "" : `${origin === "model" ? "model" : "truth"} ${phase}`;

export const isTruth = ([, , phase, origin]) => phase !== null && origin !== "model";

/** Whether two drafts, or lists of segments, would be saved as the same labels. */
export function sameLabels(first, second) {
  const [ours, theirs] = [first, second].map((draft) =>
    JSON.stringify(toSegments(draft).map((segment) => [segment[0], segment[1], labelOf(segment)])),
  );
  return ours === theirs;
}
