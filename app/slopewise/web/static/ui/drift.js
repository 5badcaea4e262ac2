// How far each input, and the score, has moved since training.

import { h } from "../lib/dom.js";
import { score } from "../lib/format.js";
import { badge, card } from "./panels.js";
import { bar, table } from "./table.js";

// A bar is full at twice the index that, by custom, counts as a move.
const FULL_BAR = 0.5;

export function driftCard({ drift, score_psi, findings }) {
  // Few rows, or one season's, give a high index, so only a finding marks a column.
  const moved = new Set(
    findings.filter(({ code }) => code === "drift").flatMap(({ columns }) => columns),
  );
  const name = ({ column, since }) => [
    h("span.name", column),
    moved.has(column) && [" ", badge("Moved", "failed")],
    since && h("small", `Since ${since.slice(0, 16).replace("T", " ")} UTC`),
  ];
  const columns = [
    { title: "Column", cell: name },
    { title: "PSI", numeric: true, cell: ({ psi }) => score(psi) },
    { title: "", cell: ({ psi, column }) => bar(Math.min(psi / FULL_BAR, 1), moved.has(column)) },
  ];
  const note = [
    "Each input against the training rows, by the population stability index.",
    "The index alone does not decide: a column is marked if its move is beyond chance and the season, and shifts the predictions.",
    score_psi !== null && `The index of the predictions is ${score(score_psi)}.`,
  ];
  return drift.length > 0 && card({ title: "Drift", note }, table(columns, drift, 8));
}
