// How far annotators agree, with a model beside them. The figures are those of `labels agreement`.
import { h, percent, table } from "../charts/dom.js";
import { getJson } from "./api.js";

const fixed = (value, digits, unit = "") => (value === null ? "–" : `${value.toFixed(digits)}${unit}`);

const COLUMNS = [
  ["Kappa", "Cohen's, with “no phase” as one more answer", (pair) => fixed(pair.kappa, 3)],
  ["Kappa, labelled", "Over the samples to which both give a phase", (pair) => fixed(pair.kappa_labelled, 3)],
  ["Same phase", "The share of those samples on which both agree", (pair) => percent(pair.accuracy, 1)],
  [
    "Boundaries apart",
    "The median distance from a boundary to the other's nearest one of the same phase",
    (pair) => fixed(pair.boundary_median_s, 1, " s"),
  ],
  ["Videos", "Those that both have labelled", (pair) => pair.videos],
];

const named = (pair) => [`${pair.a} and ${pair.b === "(truth)" ? "the truth" : pair.b}`, pair];

const pairsTable = (rows) =>
  table(
    ["", ...COLUMNS.map(([name, title]) => h("span", { title }, name))],
    rows.filter(([, pair]) => pair).map(([name, pair]) => [name, ...COLUMNS.map(([, , cell]) => cell(pair))]),
  );

export const askAgreement = (question, signal) => getJson("review/api/agreement", question, { signal });

export function agreementTables({ pairs, mean, with_truth, model, warnings }) {
  return [
    pairs.length + with_truth.length > 0
      ? pairsTable([...pairs.map(named), [h("b", {}, "Mean of the pairs"), pairs.length > 1 && mean], ...with_truth.map(named)])
      : h("p", { class: "note" }, "Agreement needs a video that two people have labelled."),
    warnings.map((text) => h("p", { class: "notice" }, text)),
    model && [
      h("h3", {}, `${model.model} beside people, on the videos that it has not learnt from`),
      pairsTable([
        [h("b", {}, "One annotator and another"), model.people],
        [h("b", {}, `${model.model} and an annotator`), model.mean],
        ...model.pairs.map(named),
      ]),
    ],
  ];
}
