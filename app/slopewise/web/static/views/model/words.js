// What a model makes of free text: the words that count most, and those of one row.

import { h } from "../../lib/dom.js";
import { aligned, signed } from "../../lib/format.js";
import { switcher } from "../../ui/choosers.js";
import { card } from "../../ui/panels.js";
import { bar, largestSize, table } from "../../ui/table.js";

const FIRST_SHOWN = 8;

/** Each of a row's texts, with the words that raise the score in one colour and the rest in another. */
export function highlightedTexts(words, row) {
  const largest = largestSize(words.map(({ contribution }) => contribution));
  return [...Map.groupBy(words, ({ column }) => column)].map(([column, own]) =>
    h("div.stack.tight", h("small", column), h("p.text", marked(row[column], own, largest))),
  );
}

function marked(text, words, largest) {
  // Spans count the code points of the text as the service reads it. A pair overlaps its words.
  const letters = [...text.trim().normalize("NFC")];
  const sums = letters.map(() => 0);
  for (const { contribution, spans } of words) {
    for (const [start, end] of spans) {
      for (let i = start; i < end; i++) sums[i] += contribution;
    }
  }
  const starts = [...sums.keys()].filter((i) => sums[i] !== sums[i - 1]);
  return starts.map((start, run) => {
    const [piece, sum] = [letters.slice(start, starts[run + 1]).join(""), sums[start]];
    const style = `--share: ${Math.min(Math.abs(sum) / largest, 1)}`;
    return sum ? h(sum < 0 ? "mark.down" : "mark.up", { title: signed(sum), style }, piece) : piece;
  });
}

export function wordsCard({ name, axes: [{ points }], values, top }) {
  const isPerClass = !Array.isArray(values);
  const ranked = ([label, words]) => {
    const weightOf = (word) => (isPerClass ? values[label] : values)[points.indexOf(word)];
    const largest = largestSize(words.map(weightOf));
    const columns = [
      { title: `Towards ${label}`, cell: (word) => h("span.name", word) },
      {
        title: "Adds",
        numeric: true,
        cell: (word) => aligned(weightOf(word), largest, "exceptZero"),
      },
      { title: "", cell: (word) => bar(Math.abs(weightOf(word)) / largest, weightOf(word) < 0) },
    ];
    return table(columns, words, FIRST_SHOWN);
  };
  const lists = Object.entries(top);
  const [chooser, body] = isPerClass
    ? switcher("For", Object.keys(top), (index) => ranked(lists[index]))
    : [null, h("div.columns", lists.map(ranked))];
  const element = card(
    { title: name, note: "The words and pairs that count most.", actions: chooser },
    body,
  );
  element.classList.add("wide");
  return element;
}
