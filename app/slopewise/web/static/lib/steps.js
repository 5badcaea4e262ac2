// Feature steps in words.

import { listed, number } from "./format.js";

/** What a step reads: its columns or, for a rule, its conditions. */
export function subjectOf({ column, columns, when }) {
  return when ? when.map(condition).join(", and ") : (columns ?? [column]).join(", ");
}

function condition({ column, over, minus, from, to, in: among, not_in: others }) {
  const levels = (list) =>
    listed(
      list.map((level) => level ?? "missing"),
      4,
      "disjunction",
    );
  if (among) return `${column} is ${levels(among)}`;
  if (others) return `${column} is not ${levels(others)}`;
  const subject = over ? `${column} / ${over}` : minus ? `${column} − ${minus}` : column;
  return `${subject} ${from < to ? "rises" : "falls"} from ${number(from)} to ${number(to)}`;
}

/** Such as `polynomial(area, 3)`. */
export function stepName(step) {
  const size = step.edges ? null : (step.degree ?? step.bins);
  return `${step.op}(${[subjectOf(step), size].filter(Boolean).join(", ")})`;
}
