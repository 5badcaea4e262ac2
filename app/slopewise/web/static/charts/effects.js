// One effect: a curve for a number, bars for a category, and lines or a heat map for a cross.
// `series` is a list of `[label, values]`, one for each class that is shown.

import { isoDate, shorten, signed } from "../lib/format.js";
import { axis, colourBar, diverging, labelledAxis } from "./theme.js";

export const isContinuous = ({ type }) => type === "number" || type === "datetime";

export const curveFigure = (across, series) => (colours) => {
  const present = across.points.filter((point) => point !== null);
  const x = across.type === "datetime" ? present.map(isoDate) : present;
  const data = series.map(([label, values], index) => ({
    name: shorten(label),
    x,
    y: values.slice(0, x.length),
    hovertext: x.map((_, i) => `${label}\n${across.labels[i]}: ${signed(values[i])}`.trim()),
    hoverinfo: "text",
    mode: x.length > 1 ? "lines" : "markers",
    line: { color: colours.series(index), width: 2.2 },
  }));
  return { data, layout: { xaxis: axis(across.name, { showgrid: false, zeroline: false }) } };
};

/** Whether each bar should have a row of its own, since its label would not fit under it. */
export const needsRows = (labels) => labels.length <= 12 || labels.some(({ length }) => length > 8);

export const levelsFigure =
  (labels, values) =>
  ({ accent, contrast }) => {
    const isFew = needsRows(labels);
    const [position, size] = isFew ? ["y", "x"] : ["x", "y"];
    const bars = {
      type: "bar",
      orientation: isFew ? "h" : "v",
      [position]: [...labels.keys()],
      [size]: values,
      width: Math.min(0.7, labels.length * 0.12),
      hovertext: values.map((value, i) => `${labels[i]}: ${signed(value)}`),
      hoverinfo: "text",
      marker: { color: values.map((value) => (value < 0 ? contrast : accent)), cornerradius: 3 },
    };
    const range = isFew ? [labels.length - 0.5, -0.5] : undefined;
    return { data: [bars], layout: { [`${position}axis`]: labelledAxis(labels, { range }, 32) } };
  };

/** `values[i][j]` is at point i of `across` and point j of `up`. */
export const heatMapFigure =
  ([across, up], values) =>
  (colours) => {
    const grid = (cell) => up.labels.map((_, j) => across.labels.map((_, i) => cell(i, j)));
    const describe = (i, j) =>
      `${across.name}: ${across.labels[i]}\n${up.name}: ${up.labels[j]}\n${signed(values[i][j])}`;
    const map = {
      type: "heatmap",
      z: grid((i, j) => values[i][j]),
      hovertext: grid(describe),
      hoverinfo: "text",
      colorscale: diverging(colours),
      zmid: 0,
      colorbar: colourBar,
    };
    const side = ({ name, labels }, most) =>
      axis(name, labelledAxis(withoutTimes(labels), {}, most));
    return { data: [map], layout: { xaxis: side(across, 8), yaxis: side(up, 10) } };
  };

/** Dates alone make shorter ticks, where they are enough to tell the labels apart. */
function withoutTimes(labels) {
  const dates = labels.map((label) => label.replace(/T\d\d:\d\d:\d\d/g, ""));
  return new Set(dates).size === labels.length ? dates : labels;
}
