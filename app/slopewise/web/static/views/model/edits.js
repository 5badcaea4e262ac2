// Overruling the data on an effect itself, and the record of what that cost.

import { fill, h } from "../../lib/dom.js";
import { duration, isClock, secondsIn, signedPercent, writerOf } from "../../lib/format.js";
import { trainNextVersion } from "../../lib/jobs.js";
import { addsTimes, hasScorePerClass } from "../../lib/models.js";
import { kindOf, termText } from "../../lib/steps.js";
import { actionButton } from "../../ui/actions.js";
import { ask } from "../../ui/dialog.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { table } from "../../ui/table.js";
import { pointsOptions } from "./points.js";
import { valueField } from "./values.js";

const OUTCOME =
  "The rest is fitted again around it, as a new version that shows what the edit cost.";

export function editsCard({ edits, origin }) {
  if (edits.length === 0) return origin && h("p.notice.calm", origin.summary);
  const columns = [
    { title: "Edit, oldest first", cell: ({ summary }) => summary },
    {
      title: "Loss",
      numeric: true,
      cell: ({ cost }) => (cost === null ? "Not measured" : signedPercent(cost)),
    },
  ];
  return card({ title: "Edits", note: origin?.summary }, table(columns, edits, 10));
}

const submit = (model, edits) => trainNextVersion(model, { like: model.id, edits }, "effects");

export function dropButton(model, { name, axes }) {
  const drop = () =>
    ask({
      title: `Drop ${name}?`,
      action: "Drop it",
      body: h("p.muted", OUTCOME),
      work: () => submit(model, [{ op: "drop", columns: axes.map((axis) => axis.name) }]),
    });
  return Object.assign(actionButton("Drop", drop, "button.link"), { ariaLabel: `Drop ${name}` });
}

/** Adds a button to each line of an effect's table that can be edited. */
export function withEditButtons(view, model, effect) {
  for (const row of view.querySelectorAll("tr[data-line]")) {
    const line = effect.lines[row.dataset.line];
    const ways = line ? waysToEdit(model, effect, line) : [];
    if (ways.length === 0) continue;
    const button = actionButton("Edit", () => edit(model, effect, line, ways), "button.link.edit");
    row.cells[0].prepend(Object.assign(button, { ariaLabel: `Edit ${line.text}` }));
  }
  return view;
}

function edit(model, effect, line, ways) {
  const way = choice(
    ways.map((each) => [each, each.label]),
    ways[0],
  );
  const slot = h("div.stack");
  let form;
  way.element.oninput = () => fill(slot, (form = way.read().form()).fields);
  way.element.oninput();
  return ask({
    title: `${effect.name}: ${line.text}`,
    action: "Make a version",
    body: [field("Change", way.element), slot, h("p.muted", OUTCOME)],
    work: () => submit(model, form.edits()),
  });
}

/** Each way has a `label`, and makes a `form` with `fields` and the `edits` that they ask for. */
function waysToEdit(model, effect, line) {
  if (effect.kind === "words") return [];
  const column = effect.axes[0].name;
  // Only a table of levels or bands has a base level. A slope's line for gaps does not.
  const isTable = effect.axes.length === 1 && effect.lines.every(({ kind }) => kind === "level");
  const isCell = isTable && line.term !== null;
  const hasOneWeight = line.term !== null && !hasScorePerClass(model);
  const simply = (label, edit) => ({ label, form: () => ({ edits: () => [edit] }) });
  const numbers = effect.axes.filter(({ type }) => type !== "category");
  const point = line.kind === "knot" ? "knot" : "lower edge";
  const isPoint = numbers.length === 1 && pointsOf(model, numbers[0].name).includes(line.at);
  const onPoint = (label, from) => ({
    label,
    form: () => pointForm(model, numbers[0].name, line.at, from),
  });
  return [
    isPoint && line.kind === "knot" && onPoint("Move this knot", line.at),
    hasOneWeight && {
      label: line.kind === "knot" ? "Fix its rise" : "Fix its figure",
      form: () => fixForm(model, effect, line, isCell),
    },
    hasOneWeight &&
      weightOf(model, line)?.fixed &&
      simply("Let it be fitted again", { op: "fix", term: line.term }),
    isCell && simply("Make it the base level", { op: "base", column, level: levelOf(line) }),
    isCell &&
      line.levels.length > 0 &&
      effect.lines.some((other) => other !== line && other.levels.length > 0) && {
        label: "Merge it with another level",
        form: () => mergeForm(effect, line),
      },
    isPoint && line.kind !== "knot" && onPoint("Move its lower edge", line.at),
    isPoint &&
      simply(`Remove its ${point}`, { op: "move", column: numbers[0].name, from: line.at }),
    isPoint && onPoint(line.kind === "knot" ? "Add a knot" : "Add an edge"),
  ].filter(Boolean);
}

const isOn =
  (name) =>
  ({ column, over, minus }) =>
    name === (over ? `${column}/${over}` : minus ? `${column}-${minus}` : column);

/** The knots and edges that steps state. A clip also bends a curve, and no edit can move it. */
function pointsOf({ steps }, name) {
  const ends = ({ from, to, at_least, below }) => [from, to, at_least, below];
  return steps.flatMap((step) =>
    step.when
      ? step.when.filter(isOn(name)).flatMap(ends)
      : (step.op === "cross" ? step.edges[name] : isOn(name)(step) && (step.knots ?? step.edges)) || [],
  );
}

const weightOf = ({ weights }, { term }) => weights.find((weight) => weight.term === term);

const levelOf = ({ levels, level }) => levels[0] ?? level;

/** The figure is typed in the units that the table shows, and a level's is set against a named base. */
function fixForm(model, effect, line, isCell) {
  const others = effect.lines.filter(
    (other) => other !== line && other.kind === "level" && other.term,
  );
  const fullest = others.toSorted((a, b) => b.rows - a.rows)[0];
  const base = isCell && (others.find(({ weight }) => weight === 0) ?? fullest);
  const { label, shown, weight } = unitsOf(model);
  // A time's slope is printed per hour or per minute, while its term counts seconds.
  const unit = line.kind === "slope" && /^per (hour|minute)/.exec(line.level)?.[1];
  const size = { hour: 3_600, minute: 60 }[unit] ?? 1;
  const own = weightOf(model, line)?.weight;
  const now = base ? line.weight - base.weight : own === undefined ? line.weight : own * size;
  const hint = base
    ? `Against “${base.text}”${base.weight === 0 ? "" : ", which becomes the base level"}.`
    : `Of the term ${termText(line.term, model.inputs)}${unit ? `, per ${unit}` : ""}.`;
  const typed =
    addsTimes(model) && Math.abs(now) >= 60
      ? timeField(label, { duration: true }, duration(Math.round(now)), hint)
      : figureField(label + (addsTimes(model) ? " in seconds" : ""), shown(now), hint, model);
  return {
    fields: typed.fields,
    edits: () => [
      ...(base ? [{ op: "base", column: effect.axes[0].name, level: levelOf(base) }] : []),
      { op: "fix", term: line.term, weight: weight(typed.read()) / size },
    ],
  };
}

function figureField(label, start, hint, { link }) {
  const limits = { required: true, min: link === "log" && 1e-9 };
  const input = numberInput(Number(start.toPrecision(4)), limits);
  return { fields: field(label, input, hint), read: () => numberIn(input) };
}

/** It is typed as a time, and read as seconds. */
function timeField(label, kind, start, hint) {
  const time = valueField({ ...kind, name: label, type: "number", min: null, levels: [] }, start);
  time.element.querySelector("input").required = true;
  const advice = [kind.duration && "The hours come first. ", hint];
  return {
    fields: [time.element, advice.some(Boolean) && h("small", advice)],
    read: () => secondsIn(time.read()),
  };
}

function unitsOf(model) {
  if (model.link === "log") return { label: "Relativity", shown: Math.exp, weight: Math.log };
  const { pdo } = pointsOptions(model);
  // More points make the positive class less likely.
  const scale = pdo ? -pdo / Math.LN2 : 1;
  return { label: pdo ? "Points" : "Weight", shown: (x) => x * scale, weight: (x) => x / scale };
}

function mergeForm({ axes: [{ name: column }], lines }, line) {
  const others = lines.filter((other) => other !== line && other.levels.length > 0);
  const other = choice(
    others.map((each) => [each, each.text]),
    others[0],
  );
  return {
    fields: field("With", other.element),
    edits: () => [{ op: "merge", column, levels: [line.levels[0], other.read().levels[0]] }],
  };
}

/** Without `from`, the point is a new one. */
function pointForm(model, column, at, from) {
  const label = from === undefined ? "At" : "To";
  const edits = (to) => [{ op: "move", column, from, to }];
  const step = model.steps.flatMap((each) => each.when ?? each).find(isOn(column));
  const kind = kindOf(step ?? { column }, model.inputs);
  if (isClock(kind)) {
    const { fields, read } = timeField(label, kind, from === undefined ? null : writerOf(kind)(at));
    return { fields, edits: () => edits(read()) };
  }
  const isDate = kind.type === "datetime";
  const input = isDate
    ? h("input", { type: "date", required: true })
    : numberInput(null, { required: true });
  // A date is a number of seconds, and its picker counts milliseconds.
  const scale = isDate ? 1_000 : 1;
  if (from !== undefined) input.valueAsNumber = at * scale;
  return { fields: field(label, input), edits: () => edits(input.valueAsNumber / scale) };
}
