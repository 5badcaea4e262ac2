import { chart } from "../../charts/chart.js";
import {
  curveFigure,
  heatMapFigure,
  isContinuous,
  levelsFigure,
  needsRows,
} from "../../charts/effects.js";
import { get } from "../../lib/api.js";
import { focusNear, h } from "../../lib/dom.js";
import { aligned, count, number, percent, signed, tally } from "../../lib/format.js";
import { byImportance, modelUrl, scoreName } from "../../lib/models.js";
import { actionButton } from "../../ui/actions.js";
import { switcher } from "../../ui/choosers.js";
import { card, fold } from "../../ui/panels.js";
import { empty } from "../../ui/states.js";
import { bar, table } from "../../ui/table.js";
import { wordsCard } from "./words.js";

const PAGE = 20;
const MOST_LINES = 8;
const MOST_BARS = 32;
const BARS_AT_EACH_END = 6;

export async function effects(model) {
  const load = (offset) => get(modelUrl(model, `effects?limit=${PAGE}&offset=${offset}`));
  const { items, total, first_ten_share } = await load(0);
  if (total === 0) return empty("No column changes this model's answer.");
  const cardsOf = (some) => some.map((effect) => effectCard(model, effect));
  const grid = h("div.columns", cardsOf(items));
  const more = actionButton("Show more effects", async () => {
    const cards = cardsOf((await load(grid.children.length)).items);
    grid.append(...cards);
    focusNear(cards[0]);
    more.hidden = grid.children.length >= total;
  });
  return [total > 1 && ranking(model, first_ten_share), grid, total > PAGE && more];
}

function ranking(model, firstTen) {
  const ranked = byImportance(model);
  const columns = [
    { title: "Column or cross", cell: (effect) => h("span.name", effect.columns.join(" × ")) },
    {
      title: "Importance",
      numeric: true,
      cell: (effect) => aligned(effect.value, ranked[0].value),
    },
    { title: "", cell: (effect) => bar(effect.value / (ranked[0].value || 1)) },
  ];
  const note = [
    `How far each moves ${scoreName(model)}, on average.`,
    ranked.length > 10 &&
      typeof firstTen === "number" &&
      `The first ten carry ${percent(firstTen)} of the model's variation.`,
    "The charts below show what each value adds, against an average row, each on its own scale.",
  ];
  return card({ title: "What matters most", note }, table(columns, ranked, 10));
}

function effectCard(model, effect) {
  if (effect.kind === "words") return wordsCard(effect);
  const { name, axes, values, bins } = effect;
  const series = Array.isArray(values) ? [["", values]] : Object.entries(values);
  const isCurve = axes.length === 1 && isContinuous(axes[0]);
  const [chooser, body] =
    isCurve && series.length <= MOST_LINES
      ? [null, curves(name, axes[0], series)]
      : switcher(
          "For",
          series.map(([label]) => label),
          (index) => sliced(name, axes, series[index][1]),
        );
  const omitted = axes.reduce((sum, axis) => sum + axis.omitted, 0);
  const note = omitted > 0 && `${count(omitted, "rarer value")} left out.`;
  return card(
    { title: name, note, actions: chooser },
    body,
    bins.length > 0 && observed(model, bins),
  );
}

function observed({ target, classes, positive_class, exposure_column }, bins) {
  const title = classes
    ? `Share of ${positive_class}`
    : `${target} ${exposure_column ? `per ${exposure_column}` : "on average"}`;
  const columns = [
    { title: "Level", cell: ({ label }) => h("span.name", label) },
    { title: "Rows", numeric: true, cell: ({ rows }) => tally(rows) },
    bins.some((bin) => typeof bin.observed === "number") && {
      title,
      numeric: true,
      cell: (bin) => (classes ? percent : number)(bin.observed),
    },
  ];
  return fold("Rows and outcomes", table(columns, bins, 12));
}

function curves(name, across, series) {
  const missing = series.map(([label, values]) => `${label} ${signed(values.at(-1))}`.trim());
  return [
    chart(`The effect of ${name}`, curveFigure(across, series)),
    across.points.at(-1) === null &&
      h("small", `When ${across.name} is missing: ${missing.join(", ")}`),
  ];
}

function bars(description, { labels }, values) {
  const size = labels.length > 12 && needsRows(labels) ? "tall" : "medium";
  if (labels.length <= MOST_BARS) return chart(description, levelsFigure(labels, values), size);
  const ranked = [...values.keys()].sort((a, b) => values[b] - values[a]);
  const ends = ranked.toSpliced(BARS_AT_EACH_END, ranked.length - 2 * BARS_AT_EACH_END);
  const pick = (list) => ends.map((index) => list[index]);
  return [
    chart(description, levelsFigure(pick(labels), pick(values))),
    h("small", `The highest and the lowest of ${number(labels.length)} values.`),
  ];
}

/** Beyond two axes, a menu picks a point on the shortest and the rest are drawn. */
function sliced(name, axes, values) {
  if (axes.length <= 2) return drawn(name, axes, values);
  const lengths = axes.map(({ points }) => points.length);
  const held = lengths.indexOf(Math.min(...lengths));
  const render = (index) => sliced(name, axes.toSpliced(held, 1), slice(values, held, index));
  return h("div.stack.tight", switcher(axes[held].name, axes[held].labels, render));
}

const slice = (nested, axis, index) =>
  axis === 0 ? nested[index] : nested.map((inner) => slice(inner, axis - 1, index));

function drawn(name, axes, values) {
  const description = `The effect of ${name}`;
  const [first, second] = axes;
  if (!second) {
    return isContinuous(first)
      ? curves(name, first, [["", values]])
      : bars(description, first, values);
  }
  // A number crossed with a few levels reads best as one line for each level.
  const across = axes.findIndex(isContinuous);
  const levels = axes[1 - across];
  if (levels?.labels.length <= MOST_LINES) {
    const line = (label, index) => [label, slice(values, 1 - across, index)];
    return curves(name, axes[across], levels.labels.map(line));
  }
  return chart(description, heatMapFigure(axes, values));
}
