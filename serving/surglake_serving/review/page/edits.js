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
  for (const [start_s, end_s, phase, origin] of draft) {
    const last = segments.at(-1);
    if (last?.[1] === start_s && last[2] === phase && (last[3] === "model") === (origin === "model"))
      last[1] = end_s;
    else if (phase !== null) segments.push([start_s, end_s, phase, origin]);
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
    segments.map(([start_s, end_s, phase]) => [start_s, Math.min(end_s, duration_s), phase, "model"]),
    duration_s,
  );

/** [start_s, end_s, agree] for each stretch that both timelines cover. */
function* overlaps(first, second) {
  let index = 0;
  for (const [start_s, end_s, phase] of first) {
    while (second[index]?.[1] <= start_s) index++;
    for (let at = index; second[at]?.[0] < end_s; at++)
      yield [Math.max(start_s, second[at][0]), Math.min(end_s, second[at][1]), second[at][2] === phase];
  }
}

/** The times at which two timelines begin to differ. */
export function disagreements(first, second) {
  const apart = [...overlaps(first, second)].filter(([, , agree]) => !agree);
  return apart.filter(([start_s], index) => start_s !== apart[index - 1]?.[1]).map(([start_s]) => start_s);
}

/** Labels that a model made are not truth. */
export const truthOf = (labels) => labels.filter(([, , , origin]) => origin !== "model");

/** The share of labelled time on which a model agrees; null if there is none. */
export function agreement(labels, predicted) {
  let [agreed_s, total_s] = [0, 0];
  for (const [start_s, end_s, agree] of overlaps(truthOf(labels), predicted)) {
    total_s += end_s - start_s;
    if (agree) agreed_s += end_s - start_s;
  }
  return total_s ? agreed_s / total_s : null;
}
