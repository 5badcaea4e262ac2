// Feature steps in words.

import { isClock, listed, writerOf } from "./format.js";

/** What a step reads: its columns or, for a rule, its conditions. */
export function subjectOf(step, inputs = []) {
  if (step.when) return step.when.map((each) => condition(each, inputs)).join(", and ");
  return step.columns?.join(", ") ?? quantity(step) + (step.by ? `, by ${step.by}` : "");
}

const quantity = ({ column, over, minus }) =>
  over ? `${column} / ${over}` : minus ? `${column} − ${minus}` : column;

/** How a quantity's numbers read. The difference of two dates or times is a duration. */
export function kindOf({ column, over, minus }, inputs) {
  const [own, other] = [column, minus].map((name) => inputs.find((i) => i.name === name) ?? {});
  const isTime = (input) => isClock(input) || input.type === "datetime";
  return over ? {} : minus ? { duration: isTime(own) && isTime(other) } : own;
}

/** A term's name, with the seconds of each ramp or range of times written as times. */
export function termText(term, inputs) {
  const rewrite = (part) => {
    const own = inputs.find(
      ({ name }) => part.startsWith(`ramp(${name}, `) || part.startsWith(`${name}=`),
    );
    const bounds = /(?<=\[|, )-?[\d.]+(?=[,)])/g;
    return own && isClock(own) ? part.replace(bounds, (x) => writerOf(own)(Number(x))) : part;
  };
  return term.split("*").map(rewrite).join("*");
}

function condition({ from, to, at_least, below, in: among, not_in: others, ...rest }, inputs) {
  const subject = quantity(rest);
  const write = writerOf(kindOf(rest, inputs));
  const levels = (list) =>
    listed(
      list.map((level) => level ?? "missing"),
      4,
      "disjunction",
    );
  if (among) return `${subject} is ${levels(among)}`;
  if (others) return `${subject} is not ${levels(others)}`;
  if (from !== undefined)
    return `${subject} ${from < to ? "rises" : "falls"} from ${write(from)} to ${write(to)}`;
  const ends = [
    at_least !== undefined && `at least ${write(at_least)}`,
    below !== undefined && `below ${write(below)}`,
  ];
  return `${subject} is ${ends.filter(Boolean).join(" and ")}`;
}

/** Such as `polynomial(area, 3)`. */
export function stepName(step) {
  const size = step.edges ? null : (step.degree ?? step.bins);
  return `${step.op}(${[subjectOf(step), size].filter(Boolean).join(", ")})`;
}
