// What a model makes of free text: the words that count most, and those of one row.

import { h } from "../../lib/dom.js";
import { percent, signed } from "../../lib/format.js";
import { switcher } from "../../ui/choosers.js";
import { card } from "../../ui/panels.js";
import { largestSize } from "../../ui/table.js";

const MOST_SIDES = 6;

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

export function wordsCard({ name, axes: [{ points, shares }], top }) {
  const chip = (word) => h("li", word, " ", h("small", percent(shares[points.indexOf(word)])));
  const side = ([label, words]) =>
    h("div.stack.tight", h("h3", `Towards ${label}`), h("ul.chips", words.map(chip)));
  const sides = Object.entries(top);
  const [chooser, body] =
    sides.length > MOST_SIDES
      ? switcher("For", Object.keys(top), (index) => side(sides[index]))
      : [null, h("div.columns", sides.map(side))];
  const note =
    "The words and pairs that count most, best first, with the share of texts that hold each.";
  const element = card({ title: name, note, actions: chooser }, body);
  element.classList.add("wide");
  return element;
}
