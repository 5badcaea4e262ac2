// The spec's settings as fields. Only those that apply, and differ from the default, are sent.

import { h } from "../../lib/dom.js";
import { choice, field, numberIn, numberInput } from "../../ui/fields.js";
import { pairs, sections } from "./settings.js";

export const section = (title, ...body) =>
  h(
    "div.group.titled",
    { role: "group", "aria-label": title },
    h("h3", title),
    h("div.stack.tight", body),
  );

export function optionFields(dataset, start, datasets) {
  const groups = Object.entries(sections(choicesFor(dataset, datasets))).map(
    ([title, settings]) => {
      const controls = settings.map((setting) => control(setting, start));
      const fields = controls.map(({ element }) => element);
      return { controls, element: section(title, h("div.fields", fields)) };
    },
  );
  const controls = groups.flatMap((group) => group.controls);
  const applying = (target) => {
    const form = {
      target: dataset.columns.find(({ name }) => name === target),
      ...Object.fromEntries(controls.map(({ key, read }) => [key, read()])),
    };
    return controls.filter(({ when }) => when?.(form) ?? true);
  };
  return {
    element: groups.map(({ element }) => element),
    read: (target) => nested(applying(target).filter(({ read, usual }) => read() !== usual)),
    /** Blanks a field that still holds what the form opened with. */
    forget(key) {
      const { input } = controls.find((each) => each.key === key);
      if (input.value === input.defaultValue) input.value = "";
    },
    showFor(target) {
      const shown = applying(target);
      for (const each of controls) {
        each.element.hidden = each.input.disabled = !shown.includes(each);
      }
      for (const group of groups) {
        group.element.hidden = group.controls.every(({ element }) => element.hidden);
      }
    },
  };
}

function choicesFor({ id, columns }, datasets) {
  const named = (...types) =>
    pairs(...columns.filter(({ type }) => types.includes(type)).map(({ name }) => name));
  return {
    numbers: named("number"),
    ordered: named("datetime", "number"),
    datasets: datasets.filter((other) => other.id !== id).map((other) => [other.id, other.name]),
  };
}

function control(setting, start) {
  const { key, label, hint, choices, number } = setting;
  const usual = choices ? choices[0][0] : setting.usual;
  const given = key.split(".").reduce((part, name) => part?.[name], start) ?? usual;
  const value = given === "auto" || (key === "task" && given === "clustering") ? usual : given;
  const { element: input, read } = choices ? choice(choices, value) : box(number, value, usual);
  return { ...setting, usual, input, read, element: field(label, input, hint) };
}

function box(limits, value, usual) {
  const shown = value === usual ? null : String(value);
  const placeholder = usual ?? "Automatic";
  const element = limits
    ? numberInput(shown, { ...limits, placeholder })
    : h("input", { value: shown, placeholder });
  return {
    element,
    read: () => (limits ? numberIn(element) : element.value.trim() || undefined) ?? usual,
  };
}

function nested(controls) {
  const spec = {};
  for (const { key, read } of controls) {
    const [outer, inner] = key.split(".");
    spec[outer] = inner ? { ...spec[outer], [inner]: read() } : read();
  }
  return spec;
}
