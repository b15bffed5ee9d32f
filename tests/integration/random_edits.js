// Runs in the page. Returns "same", or the first step at which the editor and a plain array differ.
async () => {
  const edits = await import("/review/assets/page/edits.js");
  const LENGTH = 40;
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const spread = (segments) =>
    segments.reduce((all, [a, b, phase]) => all.fill(phase, a, b), Array(LENGTH).fill(null));
  let draft = edits.toDraft(
    [
      [5, 10, "a", "file"],
      [12, 30, "b", "model"],
    ],
    LENGTH,
  );
  const expected = spread(draft);
  for (let step = 0; step < 2000; step++) {
    const [index, time_s, phase, kind] = [
      below(draft.length),
      below(LENGTH + 1),
      [null, "a", "b"][below(3)],
      below(4),
    ];
    const [start_s, end_s] = draft[index];
    if (kind === 0 && index > 0) {
      expected.fill(draft[index - 1][2], start_s, time_s).fill(draft[index][2], time_s, start_s);
      draft = edits.moveBoundary(draft, index, time_s);
    } else if (kind === 1) {
      expected.fill(phase, start_s, end_s);
      draft = edits.relabel(draft, draft[index], phase);
    } else draft = edits.split(draft, time_s);
    const tiles =
      draft.every(([a, b], at) => a < b && a === (draft[at - 1]?.[1] ?? 0)) && draft.at(-1)[1] === LENGTH;
    if (!tiles || String(spread(edits.toSegments(draft))) !== String(expected)) return step;
  }
  return "same";
};
