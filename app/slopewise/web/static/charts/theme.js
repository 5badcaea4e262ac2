// Charts take their colours and type from the style sheet.

import { isClock, shorten, spanOf, writerOf } from "../lib/format.js";

/** How many series have a colour of their own. */
export const SERIES = 12;

export function palette() {
  const style = getComputedStyle(document.body);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  const names = ["ink", "muted", "line", "surface", "sunken", "accent", "contrast"];
  return {
    ...Object.fromEntries(names.map((name) => [name, read(name)])),
    font: style.fontFamily,
    series: (index) => read(`series-${(index % SERIES) + 1}`),
  };
}

export function template({ ink, muted, line, surface, font }) {
  const axis = {
    automargin: true,
    ticks: "",
    gridcolor: line,
    zerolinecolor: faded(muted, 0.5),
    exponentformat: "B",
    minexponent: 4,
    ticklabelstandoff: 6,
    title: { standoff: 12, font: { size: 12.5 } },
  };
  return {
    layout: {
      font: { family: font, size: 12, color: muted },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      margin: { t: 8, r: 12, b: 8, l: 8 },
      hovermode: "closest",
      hoverlabel: { bgcolor: surface, bordercolor: line, font: { family: font, color: ink } },
      legend: {
        itemsizing: "constant",
        traceorder: "normal",
        orientation: "h",
        x: 0,
        y: 1.02,
        yanchor: "bottom",
        font: { color: ink },
      },
      // On a touch screen a drag must scroll the page, not zoom the chart.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      xaxis: axis,
      yaxis: axis,
    },
  };
}

export const axis = (title, more) => ({ title: { text: shorten(title, 48) }, ...more });

const CLOCK_STEPS = [1, 5, 15, 60, 300, 900, 1_800, 3_600, 10_800, 21_600, 86_400];

/** The axis of one of a model's inputs. Times and durations get ticks as a clock shows them. */
export function inputAxis(input, more) {
  if (!isClock(input) || !(input.max > input.min)) return axis(input.name, more);
  const least = (input.max - input.min) / 7;
  const step = CLOCK_STEPS.find((each) => each >= least) ?? Math.ceil(least / 86_400) * 86_400;
  const tickvals = Array.from({ length: 9 }, (_, i) => (Math.floor(input.min / step) + i) * step);
  return axis(input.name, { tickvals, ticktext: tickvals.map(writerOf(input)), ...more });
}

/** The axis of bars or lines that rise from zero, in the units of a column. */
export const heightAxis = (title, column, values, more) =>
  inputAxis({ ...column, name: title, ...spanOf([0, ...values]) }, more);

/** Labels at 0, 1, 2, …. On a category axis plotly.js would merge those that read alike. */
export function labelledAxis(labels, more, mostTicks = 26) {
  const every = Math.ceil(labels.length / mostTicks);
  const tickvals = [...labels.keys()].filter((index) => index % every === 0);
  const ticktext = tickvals.map((index) => shorten(labels[index]));
  const plain = { showgrid: false, zeroline: false, ticklabeloverflow: "allow" };
  return { tickvals, ticktext, ...plain, ...more };
}

export function faded(hex, opacity) {
  const channels = hex.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  return `rgba(${channels}, ${opacity})`;
}

/** A scatter's style: the more points, the smaller and fainter. */
export const dots = (color, howMany) => ({
  mode: "markers",
  hoverinfo: "text",
  marker: { color, size: howMany > 400 ? 5 : 7, opacity: howMany > 400 ? 0.5 : 0.75 },
});
