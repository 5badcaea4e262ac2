// The spec's settings as fields. Only those that apply, and differ from the default, are sent.

import { fill, h } from "../../lib/dom.js";
import { SECTIONS, SETTINGS } from "../../lib/settings.js";
import { DEFAULTS, unusual } from "../../lib/spec.js";
import { datasetMenu } from "../../ui/choosers.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";

const ELSEWHERE = /^(target|features\.(columns|exclude|monotone|steps|search)|refit)$/;

export const section = (title, ...body) =>
  h(
    "div.group.titled",
    { role: "group", "aria-label": title },
    h("h3", title),
    h("div.stack.tight", body),
  );

/** Which fields apply goes by one another, and by the `basics`: the `target` and the `search`. */
export function optionFields(dataset, start, datasets) {
  const others = datasets.filter(({ id }) => id !== dataset.id);
  const groups = Object.entries(SECTIONS).map(([title, settings]) => {
    const controls = settings.map((setting) => ({
      ...setting,
      ...control(setting, start, dataset.columns, others),
    }));
    return {
      controls,
      element: section(
        title,
        h(
          "div.fields",
          controls.map(({ element }) => element),
        ),
      ),
    };
  });
  const controls = groups.flatMap((group) => group.controls);
  const valuesOf = (some) => Object.fromEntries(some.map(({ key, read }) => [key, read()]));
  const hasDates = dataset.columns.some(({ type }) => type === "datetime");
  const formOf = (basics) => {
    const target = dataset.columns.find(({ name }) => name === basics.target);
    return { ...valuesOf(controls), ...basics, target, hasDates };
  };
  const applying = (form) => controls.filter(({ when }) => when?.(form) ?? true);
  const inUse = (form) => applying(form).filter(({ unusedIf }) => !unusedIf?.(form));
  // A setting that has no field is sent on as it came.
  const hasNoField = ([key]) => !ELSEWHERE.test(key) && !SETTINGS.some((each) => each.key === key);
  const carried = Object.fromEntries(Object.entries(start).filter(hasNoField));
  const inputOf = (key) => controls.find((each) => each.key === key).input;
  return {
    element: groups.map(({ element }) => element),
    read: (basics) => unusual({ ...carried, ...valuesOf(inUse(formOf(basics))) }),
    focus: (key) => inputOf(key).focus(),
    /** Blanks a field if it still holds the `inherited` value, which the user did not type. */
    forget(key, inherited) {
      const input = inputOf(key);
      if (input.value === inherited) input.value = "";
    },
    showFor(basics) {
      const form = formOf(basics);
      const shown = applying(form);
      for (const each of controls) {
        each.element.hidden = each.input.disabled = !shown.includes(each);
        if (each.caution) fill(each.caution, each.input.value !== "" && each.unusedIf(form));
      }
      for (const group of groups) {
        group.element.hidden = group.controls.every(({ element }) => element.hidden);
      }
    },
  };
}

function control(setting, start, columns, datasets) {
  const { key, label, hint, kind, none = "None" } = setting;
  const usual = DEFAULTS[key] ?? null;
  const value = key === "task" && start.task === "clustering" ? usual : (start[key] ?? usual);
  if (kind === "threshold") return thresholdFields(value);
  if (kind === "dataset") {
    const { input, element, read } = datasetMenu(datasets, value, "Choose…");
    input.required = true;
    return { input, read, element: field(label, input, hint, element) };
  }
  const suitable = columns.filter(({ type }) => setting.columns?.includes(type));
  const choices = setting.columns
    ? [[null, none], ...suitable.map(({ name }) => [name, name])]
    : setting.choices;
  const { element: input, read } = choices
    ? choice(choices, value)
    : box(setting.number, value, usual, setting.none);
  const element = field(label, input, hint);
  if (setting.isWide) element.classList.add("double");
  const caution =
    setting.unusedIf && element.appendChild(h("small.caution.optional", { role: "status" }));
  return { input, read, element, caution };
}

/** A blank stands for the default, which shows faintly. */
function box(limits, value, usual, none = "Automatic") {
  const shown = value === usual ? null : String(value);
  const placeholder = typeof usual === "number" ? usual : none;
  const element = limits
    ? numberInput(shown, { ...limits, placeholder })
    : h("input", { value: shown, placeholder });
  return {
    element,
    read: () => (limits ? numberIn(element) : element.value.trim() || undefined) ?? usual,
  };
}

function thresholdFields(value) {
  const rules = [
    ["fixed", "A probability"],
    ["f1", "The best F1"],
    ["cost", "The lowest cost"],
  ];
  const rule = choice(rules, { number: "fixed", object: "cost" }[typeof value] ?? value);
  const usual = DEFAULTS.threshold;
  const fixed = box({ min: 0, max: 1 }, typeof value === "number" ? value : usual, usual);
  const [alarm, miss] = [value.false_positive, value.false_negative].map((cost) =>
    box({ min: 0 }, cost ?? 1, 1),
  );
  const fields = [
    ["fixed", field("Threshold", fixed.element)],
    ["cost", field("Cost of a false alarm", alarm.element)],
    ["cost", field("Cost of a miss", miss.element)],
  ];
  rule.element.oninput = () =>
    fields.forEach(([used, each]) => (each.hidden = used !== rule.read()));
  rule.element.oninput();
  const costs = () => ({ false_positive: alarm.read(), false_negative: miss.read() });
  return {
    input: rule.element,
    element: h(
      "div.contents",
      field("Decide by", rule.element),
      fields.map(([, each]) => each),
    ),
    read: () => ({ fixed: fixed.read(), cost: costs() })[rule.read()] ?? rule.read(),
  };
}
