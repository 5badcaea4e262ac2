// Feature steps in words.

import { listed, number } from "./format.js";

/** What a step reads: its columns or, for a rule, its conditions. */
export function subjectOf(step) {
  if (step.when) return step.when.map(condition).join(", and ");
  return step.columns?.join(", ") ?? quantity(step) + (step.by ? `, by ${step.by}` : "");
}

const quantity = ({ column, over, minus }) =>
  over ? `${column} / ${over}` : minus ? `${column} − ${minus}` : column;

function condition({ from, to, at_least, below, in: among, not_in: others, ...rest }) {
  const subject = quantity(rest);
  const levels = (list) =>
    listed(
      list.map((level) => level ?? "missing"),
      4,
      "disjunction",
    );
  if (among) return `${subject} is ${levels(among)}`;
  if (others) return `${subject} is not ${levels(others)}`;
  if (from !== undefined)
    return `${subject} ${from < to ? "rises" : "falls"} from ${number(from)} to ${number(to)}`;
  const ends = [
    at_least !== undefined && `at least ${number(at_least)}`,
    below !== undefined && `below ${number(below)}`,
  ];
  return `${subject} is ${ends.filter(Boolean).join(" and ")}`;
}

/** Such as `polynomial(area, 3)`. */
export function stepName(step) {
  const size = step.edges ? null : (step.degree ?? step.bins);
  return `${step.op}(${[subjectOf(step), size].filter(Boolean).join(", ")})`;
}
