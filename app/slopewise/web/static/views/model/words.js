// What a model makes of the words of one row.

import { h } from "../../lib/dom.js";
import { signed } from "../../lib/format.js";
import { largestSize } from "../../ui/table.js";

// A word is painted fully once it moves a class's score this far, which makes its odds e times as high.
const STRONG_WORD = 1;

/** Each of a row's texts, with the words that raise the score in one colour and the rest in another. */
export function highlightedTexts(model, words, row) {
  // Against only each other, the faintest words of a harmless text would look decisive.
  const strong = model.classes ? STRONG_WORD : 0;
  const largest = largestSize([strong, ...words.map(({ contribution }) => contribution)]);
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
