// The three-way merge of two people's edits to one version of a video's labels.
import { labelOf, toSegments } from "./edits.js";

/** The segment that covers each stretch between two neighbouring `times_s`, or undefined. */
function spread(segments, times_s) {
  let index = 0;
  return times_s.slice(0, -1).map((time_s) => {
    while (segments[index]?.[1] <= time_s) index++;
    return segments[index]?.[0] <= time_s ? segments[index] : undefined;
  });
}

/** For each stretch: its label, and the change that gave it, if any. A change is a run of one new label. */
function changesTo(base, segments) {
  let change = null;
  return segments.map((segment, at) => {
    const label = labelOf(segment);
    if (label === labelOf(base[at])) change = null;
    else if (change?.label === label) change.last = at;
    else change = { label, first: at, last: at, clashes: false };
    return { segment, label, change };
  });
}

/** Mark the changes that overlap, and those where one stretches a segment that the other alters there. */
function markClashes(ours, theirs) {
  const isShared = (at) =>
    ["label", "first", "last"].every((k) => ours[at].change?.[k] === theirs[at].change?.[k]);
  const clash = (one, other) => one && other && (one.clashes = other.clashes = true);
  const continues = (side, at) => side[at - 1].label === side[at].label;
  for (let at = 0; at < ours.length; at++) {
    if (isShared(at)) continue;
    clash(ours[at].change, theirs[at].change);
    if (at === 0 || isShared(at - 1) || !(continues(ours, at) || continues(theirs, at))) continue;
    clash(ours[at - 1].change, theirs[at].change);
    clash(theirs[at - 1].change, ours[at].change);
  }
}

/**
 * Both sides' changes to `base`, as `segments`, and the `conflicts`: [start_s, end_s] where they clash.
 * Conflict number n is settled for `theirs` if `choices[n]` is "theirs", and otherwise for `ours`.
 */
export function merge(base, ours, theirs, choices = []) {
  const edges_s = [base, ours, theirs].flat().flatMap(([start_s, end_s]) => [start_s, end_s]);
  const times_s = [...new Set(edges_s)].sort((a, b) => a - b);
  const before = spread(base, times_s);
  const sides = [ours, theirs].map((segments) => changesTo(before, spread(segments, times_s)));
  markClashes(...sides);

  const conflicts = [];
  const pieces = before.map((_, at) => {
    const [start_s, end_s, our, their] = [times_s[at], times_s[at + 1], sides[0][at], sides[1][at]];
    let winner = our.change ? our : their;
    if (our.change?.clashes || their.change?.clashes) {
      if (conflicts.at(-1)?.[1] === start_s) conflicts.at(-1)[1] = end_s;
      else conflicts.push([start_s, end_s]);
      winner = choices[conflicts.length - 1] === "theirs" ? their : our;
    }
    const [, , phase = null, origin] = winner.segment ?? [];
    return [start_s, end_s, phase, origin];
  });
  return { segments: toSegments(pieces), conflicts };
}
