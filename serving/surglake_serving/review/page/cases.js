// The cohort: unusual cases, and durations by surgeon, site and month. Every figure comes from SQL's views.
import { badge, card, choice, count, duration, h, show, table } from "../charts/dom.js";
import { along, colouring, phaseChip } from "../charts/ribbons.js";
import { getJson } from "./api.js";
import { chooseDataset, emptyLake } from "./datasets.js";
import { chosen, link, note } from "./navigation.js";
import { reportButton } from "./report.js";
import { button, empty, shellWord } from "./states.js";

const BASES = { labels: "People's labels", predictions: "Predictions (unconfirmed)" };
const GROUPINGS = ["all", "surgeon", "site", "month"];
const CASES_AT_ONCE = 20;

function spread(row, longest_s, colour) {
  const between = (from_s, to_s) => ({ left: along(from_s, longest_s), width: along(to_s - from_s, longest_s) });
  return h(
    "div",
    { class: "spread" },
    h("u", { style: between(row.p10_s, row.p90_s) }),
    h("i", { style: { ...between(row.p25_s, row.p75_s), background: colour } }),
    h("s", { style: { left: along(row.median_s, longest_s) } }),
  );
}

/** Ungrouped, the phases share one scale. Grouped, each has its own, on which its groups are compared. */
function durationTable(rows, by, colourOf) {
  const longest_s = (members) => 1.02 * Math.max(...members.map((row) => row.p90_s));
  const lines = [...Map.groupBy(rows, (row) => row.phase)].flatMap(([phase, members]) =>
    members.map((row, position) => [
      !position && (phase === null ? h("b", {}, "Whole operation") : phaseChip(phase, colourOf)),
      ...(by === "all" ? [] : [row.name ?? "(not given)"]),
      row.cases,
      duration(row.median_s),
      `${duration(row.p25_s)} to ${duration(row.p75_s)}`,
      spread(row, longest_s(by === "all" ? rows : members), colourOf(phase)),
    ]),
  );
  const groups = by === "all" ? [] : [by[0].toUpperCase() + by.slice(1)];
  return table(["Phase", ...groups, "Cases", "Median", "Middle half", "8 in 10 cases"], lines, "cohort");
}

function unusualCases(dataset, findings) {
  const waiting = [...Map.groupBy(findings, (finding) => finding.video_id)];
  const entry = ([video, found]) =>
    h(
      "div",
      { class: "unusual-case" },
      h(
        "div",
        { class: "facts" },
        h("a", { href: link("surgery", { dataset, video }) }, h("b", {}, video)),
        found[0].basis !== "labels" && badge("unconfirmed", "warn"),
        found[0].basis !== found[0].compared_with && badge(`against ${found[0].compared_with}`),
      ),
      h(
        "div",
        {},
        found.map(({ text }) => h("p", {}, text)),
      ),
      reportButton({ dataset, video }),
    );
  const list = h("div");
  const more = button("Show more", extend);
  function extend() {
    list.append(...waiting.splice(0, CASES_AT_ONCE).map(entry));
    more.hidden = !waiting.length;
  }
  extend();
  return [list, more];
}

export async function casesView(parameters, signal) {
  const [dataset, datasetChoice] = await chooseDataset("cases", signal);
  if (!dataset) return emptyLake();
  const cohort = await getJson("review/api/cohort", { dataset: dataset.name }, { signal });
  const title = h("div", { class: "toolbar" }, h("h1", {}, "Cases"), datasetChoice);
  const bases = Object.keys(cohort.cases).sort((a, b) => cohort.cases[b] - cohort.cases[a]);
  if (!bases.length)
    return [
      title,
      empty(
        "No video has a whole timeline yet",
        "Label some, or let a live model predict them:",
        `surglake predict --dataset ${shellWord(dataset.name)}`,
      ),
    ];
  const [basis, by] = [() => chosen("basis", bases), () => chosen("by", GROUPINGS)];
  const durations = h("div", { class: "stack" });
  function draw(changes = {}) {
    note(changes);
    const rows = cohort.durations.filter((row) => row.basis === basis() && row.grouped_by === by());
    show(
      durations,
      by() !== "all" && cohort.doubts[by()] && h("p", { class: "notice" }, cohort.doubts[by()]),
      durationTable(rows, by(), colouring(cohort.phases)),
    );
  }
  draw();
  const leftOut = [
    cohort.partial.length && `${count(cohort.partial.length, "video")} with a partial timeline`,
    cohort.without_timeline && `${count(cohort.without_timeline, "video")} with no timeline`,
  ].filter(Boolean);
  const sources = bases.map((name) => [name, `${BASES[name]}: ${cohort.cases[name]}`]);
  const groupings = GROUPINGS.map((name) => [name, name === "all" ? "(nothing)" : name]);
  return [
    title,
    card(
      "How long operations take",
      leftOut.length > 0 && `Left out: ${leftOut.join(", and ")}.`,
      h(
        "div",
        { class: "toolbar" },
        choice("From", sources, basis(), (name) => draw({ basis: name })),
        choice("Group by", groupings, by(), (name) => draw({ by: name })),
      ),
      durations,
    ),
    card(
      "Unusual cases",
      "Very long or short phases, missing ones, and rare orders. Unusual does not mean wrong.",
      cohort.unusual.length
        ? unusualCases(dataset.name, cohort.unusual)
        : h("p", {}, cohort.doubts.all ?? "No case stands out."),
    ),
  ];
}
