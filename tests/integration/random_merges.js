// Runs in the page. Compares the merge with one on arrays of cells, which tries every pair of changes.
// Returns the first case in which they differ, or how many cases had conflicts and how many had none.
async () => {
  const { merge } = await import("/review/assets/page/merge.js");
  const [LENGTH, LABELS] = [14, ["", "a", "b", "c", "A"]]; // A capital is a model's.
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const edited = (cells, times) => {
    const copy = [...cells];
    for (let step = 0; step < times; step++) {
      const start = below(LENGTH);
      copy.fill(LABELS[below(LABELS.length)], start, start + 1 + below(4));
    }
    return copy;
  };
  const asSegments = (cells) =>
    cells.flatMap((label, at) =>
      label
        ? [[at, at + 1, label.toLowerCase(), label === "A" ? "model" : ["file", "person"][below(2)]]]
        : [],
    );
  const asCells = (segments) =>
    segments.reduce(
      (cells, [a, b, phase, origin]) => cells.fill(origin === "model" ? phase.toUpperCase() : phase, a, b),
      Array(LENGTH).fill(""),
    );

  function changes(base, side) {
    const found = [];
    for (let start = 0; start < LENGTH; start++)
      for (let end = start + 1; end <= LENGTH; end++) {
        const fits = (at) => side[at] === side[start] && side[at] !== base[at];
        const isRun = side.slice(start, end).every((_, at) => fits(start + at));
        if (isRun && !fits(start - 1) && !fits(end)) found.push([start, end, side[start]]);
      }
    return found;
  }

  function byCells(base, ours, theirs) {
    const [our, their] = [changes(base, ours), changes(base, theirs)];
    const only = (these, those) => these.filter((one) => !those.map(String).includes(String(one)));
    const unbroken = (at) => ours[at - 1] === ours[at] || theirs[at - 1] === theirs[at];
    const disputed = Array(LENGTH).fill(false);
    for (const [a, b] of only(our, their))
      for (const [c, d] of only(their, our))
        if ((a < d && c < b) || (b === c && unbroken(b)) || (d === a && unbroken(a)))
          disputed.fill(true, a, b).fill(true, c, d);
    return disputed;
  }

  const counts = { clean: 0, conflicting: 0 };
  for (let round = 0; round < 3000; round++) {
    const base = edited(Array(LENGTH).fill(""), below(12));
    const common = edited(base, below(2));
    const [ours, theirs] = [edited(common, below(3)), edited(common, below(3))];
    const choices = Array.from({ length: LENGTH }, () => ["ours", "theirs"][below(2)]);
    const disputed = byCells(base, ours, theirs);
    const conflicts = disputed.flatMap((is, at) =>
      is && !disputed[at - 1] ? [[at, [...disputed, false].indexOf(false, at)]] : [],
    );
    const expected = base.map((before, at) => {
      const conflict = conflicts.findIndex(([a, b]) => a <= at && at < b);
      if (conflict >= 0) return { ours, theirs }[choices[conflict]][at];
      if (ours[at] !== before && theirs[at] !== before && ours[at] !== theirs[at]) return "an edit is lost";
      return ours[at] === before ? theirs[at] : ours[at];
    });
    const found = merge(...[base, ours, theirs].map(asSegments), choices);
    const mirrored = merge(...[base, theirs, ours].map(asSegments));
    const answer = JSON.stringify([asCells(found.segments), found.conflicts, mirrored.conflicts]);
    if (answer !== JSON.stringify([expected, conflicts, conflicts])) return { base, ours, theirs, answer };
    counts[conflicts.length ? "conflicting" : "clean"]++;
  }
  return counts;
};
