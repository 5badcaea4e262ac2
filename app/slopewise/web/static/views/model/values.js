// A field for one of a model's inputs. A blank is a missing value.

import { fill, h } from "../../lib/dom.js";
import { duration, rangeOf } from "../../lib/format.js";
import { field, levelInput } from "../../ui/fields.js";

const SECONDS_IN = { d: 86_400, h: 3_600, m: 60, s: 1 };
const AMOUNT_OF_TIME = /(\d+(?:\.\d+)?)\s*(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?/gi;

// Each kind of number has a way to `parse` text into what is sent, or into undefined if it is none.
const NUMBER = {
  advice: "Write a number, such as 1200.5.",
  parse(text) {
    const plain = text.replace("−", "-");
    const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) && isFinite(plain);
    return isNumber ? Number(plain) : undefined;
  },
};

const TIME_OF_DAY = {
  advice: "Write a time, such as 14:30 or 2:30 pm.",
  parse: (text) =>
    /^([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?$/i.test(text) ? text : undefined,
};

const DURATION = {
  advice: "Write a duration, such as 1:30:00 or 1h 30m.",
  parse(text) {
    if (/^-?\d+(:[0-5]\d){1,2}(\.\d+)?$/.test(text)) return text;
    if (text.replace(AMOUNT_OF_TIME, "").trim() !== "") return undefined;
    const parts = [...text.matchAll(AMOUNT_OF_TIME)];
    return duration(
      parts.reduce((sum, [, n, unit]) => sum + n * SECONDS_IN[unit.toLowerCase()], 0),
    );
  },
};

/** It has the value to `read` and the text as `typed`. One that is not valid says why, beneath it. */
export function valueField(input, value) {
  const { name, type, min, levels } = input;
  const hint = min !== null && rangeOf(input);
  const plain = (box, element) => ({
    name,
    element,
    read: () => box.value || null,
    typed: () => box.value,
    isValid: () => true,
  });
  if (input.text) {
    const box = h("textarea", { rows: 4, placeholder: "Type or paste a text" }, value);
    const element = field(name, box);
    element.classList.add("wide");
    return plain(box, element);
  }
  const { input: box, element = box } =
    levels.length > 0 && type !== "number"
      ? levelInput(name, levels, value)
      : { input: h("input", { value, placeholder: "(missing)", autocomplete: "off" }) };
  const whole = plain(box, field(name, box, hint, element));
  if (type !== "number") return whole;

  const { parse, advice } = input.time_of_day ? TIME_OF_DAY : input.duration ? DURATION : NUMBER;
  const read = () => (box.value.trim() === "" ? null : parse(box.value.trim()));
  const isValid = () => read() !== undefined;
  const error = whole.element.appendChild(h("small.error.optional", { role: "alert" }));
  box.oninput = () => {
    box.setCustomValidity(isValid() ? "" : advice);
    box.ariaInvalid = String(!isValid());
    fill(error, !isValid() && advice);
  };
  box.oninput();
  return { ...whole, read, isValid };
}

export const rowOf = (fields) => Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
