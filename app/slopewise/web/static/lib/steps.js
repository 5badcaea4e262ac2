// Feature steps in words.

import { edgeText, isClock, listed, rangeText } from "./format.js";

const POINTS = ["knots", "edges", "from", "to", "at_least", "below", "min", "max"];

/** What a step reads: its columns or, for a rule, its conditions. */
export function subjectOf(step, inputs) {
  if (step.when) return step.when.map((each) => condition(each, inputs)).join(", and ");
  const by = step.by ?? step.part;
  return step.columns?.join(", ") ?? quantity(step) + (by ? `, by ${by}` : "");
}

const quantity = ({ column, over, minus }) =>
  over ? `${column} / ${over}` : minus ? `${column} − ${minus}` : column;

/** How a quantity's numbers read. The difference of two dates or times is a duration. */
export function kindOf({ column, over, minus }, inputs) {
  const [own, other] = [column, minus].map((name) => inputs.find((i) => i.name === name) ?? {});
  const isTime = (input) => isClock(input) || input.type === "datetime";
  return over ? {} : minus ? { duration: isTime(own) && isTime(other) } : own;
}

/** The kind of what a term calls `subject`: an input, or the difference or the ratio of two. */
function kindNamed(subject, inputs) {
  const own = inputs.find(({ name }) => name === subject);
  const left = inputs.find(({ name }) => subject.startsWith(`${name}-`))?.name;
  if (own || !left) return own ?? {};
  return kindOf({ column: left, minus: subject.slice(left.length + 1) }, inputs);
}

/** A ramp has no jump, so its ends are cut to a ten-thousandth of its width, as on Effects. */
function rampEnds(ends, kind) {
  const isTime = isClock(kind) || kind.type === "datetime";
  const error = Math.min(1e-4 * Math.abs(ends[1] - ends[0]), isTime ? 1e-3 : 0.5);
  const near = (end) =>
    Array.from({ length: 14 }, (_, more) => +end.toPrecision(3 + more)).find(
      (cut) => Math.abs(cut - end) <= error,
    );
  return ends.map((end) => edgeText(near(+end) ?? end, kind));
}

/** A term's name for a reader, with its ranges in words and its times as a clock shows them. */
export function termText(term, inputs) {
  const rewrite = (part) => {
    const [, ramped, ...ends] = /^ramp\((.+), (\S+), (\S+)\)$/.exec(part) ?? [];
    if (ramped) {
      const edges = rampEnds(ends, kindNamed(ramped, inputs));
      return `ramp(${ramped}, ${edges.join(", ")})`;
    }
    const [, binned, range] = /^(.+)=((?:\(-inf|\[\S+), \S+\))$/.exec(part) ?? [];
    const kind = binned && kindNamed(binned, inputs);
    // A category's level may look like a range, and is the user's own text.
    return kind && kind.type !== "category" ? `${binned} is ${rangeText(range, kind)}` : part;
  };
  const parts = term.split("*").map(rewrite);
  const hasStar = ({ name, text, levels = [] }) =>
    (text && term.startsWith(name)) || [name, ...levels].some((each) => /\*/.test(each));
  // A star that the user wrote, in a name, a level or a word, is no product.
  return parts.join(inputs.some(hasStar) ? "*" : " × ");
}

/** The step with `change(value, kind)` applied to each of its knots, edges and limits. */
export function withPoints(step, inputs, change) {
  const changed = (value, kind) =>
    Array.isArray(value) ? value.map((each) => change(each, kind)) : change(value, kind);
  const ofColumn = (column, value) => changed(value, kindOf({ column }, inputs));
  const entry = ([key, value]) => {
    if (key === "when" && Array.isArray(value))
      return value.map((each) => withPoints(each, inputs, change));
    if (key === "by_edges") return ofColumn(step.by, value);
    if (key === "edges" && value?.constructor === Object)
      return mapValues(value, ([column, edges]) => ofColumn(column, edges));
    return POINTS.includes(key) ? changed(value, kindOf(step, inputs)) : value;
  };
  return mapValues(step, entry);
}

const mapValues = (object, valueOf) =>
  Object.fromEntries(Object.entries(object).map((entry) => [entry[0], valueOf(entry)]));

function condition({ from, to, at_least, below, in: among, not_in: others, ...rest }, inputs) {
  const subject = quantity(rest);
  const write = (edge) => edgeText(edge, kindOf(rest, inputs));
  const levels = (list) =>
    listed(
      list.map((level) => level ?? "missing"),
      4,
      "disjunction",
    );
  if (among) return `${subject} is ${levels(among)}`;
  if (others) return `${subject} is not ${levels(others)}`;
  if (from !== undefined) {
    const [start, end] = rampEnds([from, to], kindOf(rest, inputs));
    return `${subject} ${from < to ? "rises" : "falls"} from ${start} to ${end}`;
  }
  const ends = [
    at_least !== undefined && `at least ${write(at_least)}`,
    below !== undefined && `below ${write(below)}`,
  ];
  return `${subject} is ${ends.filter(Boolean).join(" and ")}`;
}

/** Such as `polynomial(area, 3)`. Edges are left out, since only the table says how they read. */
export function stepName(step) {
  const size = step.edges ? null : (step.degree ?? step.bins);
  const subject = step.when?.map(quantity).join(", ") ?? subjectOf(step);
  return `${step.op}(${[subject, size].filter(Boolean).join(", ")})`;
}
