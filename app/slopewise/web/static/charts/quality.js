// How a model's answers compare with the truth.

import {
  changeWriterOf,
  count,
  isClock,
  number,
  percent,
  shorten,
  spanOf,
  writerOf,
} from "../lib/format.js";
import { axis, dots, faded, heightAxis, inputAxis, labelledAxis, SERIES } from "./theme.js";

// In pixels of a chart's width, for a label that is turned on its side.
const LABEL_ROOM = 21;

export const againstActualFigure =
  ({ predicted, actual }, target) =>
  (colours) => {
    const span = spanOf([...predicted, ...actual]);
    const write = writerOf(target);
    const side = (name) => inputAxis({ ...target, ...span, name });
    const points = {
      x: actual,
      y: predicted,
      hovertext: actual.map(
        (value, i) => `Actual ${write(value)}\nPredicted ${write(predicted[i])}`,
      ),
      ...dots(colours.accent, actual.length),
    };
    return {
      data: [points, diagonal(span.min, span.max, colours)],
      layout: { xaxis: side(`Actual ${target.name}`), yaxis: side("Predicted"), showlegend: false },
    };
  };

export const residualsFigure =
  ({ edges, counts }, target) =>
  (colours) => {
    const errors = { name: "Actual − predicted", duration: isClock(target), ...spanOf(edges) };
    const write = changeWriterOf(target);
    const describe = (rows, i) =>
      `${write(edges[i])} to ${write(edges[i + 1])}\n${number(rows)} rows`;
    const bars = {
      type: "bar",
      x: counts.map((_, i) => (edges[i] + edges[i + 1]) / 2),
      y: counts,
      hovertext: counts.map(describe),
      hoverinfo: "text",
      marker: { color: faded(colours.accent, 0.75), line: { width: 0 } },
    };
    return {
      data: [bars],
      layout: { xaxis: inputAxis(errors), yaxis: axis("Rows"), bargap: 0.08 },
    };
  };

export const rocFigure = (curves) => (colours) => {
  const lines = curves.map(
    ({ label, thresholds, false_positive_rate, true_positive_rate }, index) => ({
      name: shorten(String(label)),
      x: false_positive_rate,
      y: true_positive_rate,
      hovertext: thresholds.map(
        (threshold, i) =>
          `${label}, from a probability of ${number(threshold ?? 1, 3)}\n` +
          `Finds ${percent(true_positive_rate[i])}, with ${percent(false_positive_rate[i])} false alarms`,
      ),
      hoverinfo: "text",
      mode: "lines",
      line: { color: colours.series(index), width: 2 },
    }),
  );
  const share = { range: [-0.01, 1.02], tickformat: ".0%", zeroline: false };
  const layout = {
    xaxis: axis("False positive rate", share),
    yaxis: axis("True positive rate", share),
    showlegend: curves.length > 1 && curves.length <= SERIES,
  };
  return { data: [...lines, diagonal(0, 1, colours)], layout };
};

export const calibrationFigure = (curves) => (colours) => {
  const lines = curves.map(({ label, predicted, observed, rows }, index) => ({
    name: shorten(String(label)),
    x: predicted,
    y: observed,
    hovertext: rows.map(
      (size, i) =>
        `${label}, in ${count(size, "row")}\nPredicted ${percent(predicted[i])}\nObserved ${percent(observed[i])}`,
    ),
    hoverinfo: "text",
    mode: curves.length > 3 ? "markers" : "lines+markers",
    marker: { color: colours.series(index) },
    line: { color: colours.series(index), width: 2 },
  }));
  const highest = Math.max(
    ...curves.flatMap(({ predicted, observed }) => [...predicted, ...observed]),
  );
  const share = { tickformat: "~%", zeroline: false };
  const layout = {
    xaxis: axis("Predicted probability", share),
    yaxis: axis("Observed share", share),
    showlegend: curves.length > 1 && curves.length <= SERIES,
  };
  return { data: [...lines, diagonal(0, highest, colours)], layout };
};

export const liftFigure =
  ({ share_of_rows, share_of_outcome, lift }, outcome, exposure) =>
  (colours) => {
    const describe = (share, i) =>
      `The top ${percent(share)} of ${exposure ?? "rows"}\nhas ${percent(share_of_outcome[i])}, a lift of ${number(lift[i], 3)}`;
    const line = {
      x: share_of_rows,
      y: share_of_outcome,
      hovertext: share_of_rows.map(describe),
      hoverinfo: "text",
      mode: "lines",
      line: { color: colours.accent, width: 2 },
    };
    const share = { range: [-0.01, 1.02], tickformat: ".0%", zeroline: false };
    const layout = {
      xaxis: axis(`${exposure ?? "Rows"}, highest predicted first`, share),
      yaxis: axis(`Share of ${outcome}`, share),
      showlegend: false,
    };
    return { data: [line, diagonal(0, 1, colours)], layout };
  };

export const tenthsFigure =
  ({ expected, actual, rows }, target) =>
  (colours) => {
    const trace = (name, y) => ({
      name,
      x: y.map((_, i) => i + 1),
      y,
      hovertext: y.map((mean, i) => `${name} ${writerOf(target)(mean)}\n${count(rows[i], "row")}`),
      hoverinfo: "text",
    });
    const data = [
      { ...trace("Actual", actual), type: "bar", marker: { color: faded(colours.accent, 0.6) } },
      { ...trace("Expected", expected), mode: "lines+markers", line: { color: colours.contrast } },
    ];
    return {
      data,
      layout: {
        xaxis: axis("Group of rows, lowest predicted first", { dtick: 1 }),
        yaxis: heightAxis(target.name, target, [...actual, ...expected]),
      },
    };
  };

/** `unit` is the column in whose units the loss is, if it is in any. */
export const sizesFigure = (sizes, unit) => (colours) => {
  const trace = {
    x: sizes.map(({ effects }) => effects),
    y: sizes.map(({ loss }) => loss),
    hovertext: sizes.map(
      ({ effects, lines, loss }) =>
        `${count(effects, "effect")}, ${count(lines, "line")}\nLoss ${changeWriterOf(unit)(loss)}`,
    ),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: colours.accent, width: 2 },
    marker: {
      size: sizes.map(({ chosen }) => (chosen ? 13 : 6)),
      color: sizes.map(({ chosen }) => (chosen ? colours.contrast : colours.accent)),
      opacity: 1,
    },
  };
  const isLong = sizes.at(-1).effects > 30;
  // Ticks that are too close would run together, and 12 and 13 would read as 1213.
  const place = isLong ? Math.log : (effects) => effects;
  const room = (place(trace.x.at(-1)) - place(trace.x[0])) / 10;
  const tickvals = trace.x.reduce(
    (kept, x) => (place(x) - place(kept.at(-1)) < room ? kept : [...kept, x]),
    trace.x.slice(0, 1),
  );
  const xaxis = axis("Effects", {
    type: isLong ? "log" : "linear",
    tickvals,
    showgrid: false,
    tickangle: 0,
  });
  const yaxis = inputAxis({ ...unit, name: "Loss on unseen rows", ...spanOf(trace.y) });
  return { data: [trace], layout: { xaxis, yaxis } };
};

/**
 * Each slice is `{label, actual, predicted, rows, flagged}`, in its column's own order. Without a
 * `target`, the figures are shares.
 */
export const slicesFigure = (slices, by, write, target) => (colours, width) => {
  const trace = (name, key) => ({
    name,
    x: [...slices.keys()],
    y: slices.map((slice) => slice[key]),
    hovertext: slices.map(
      (slice) => `${slice.label}\n${name} ${write(slice[key])}\n${count(slice.rows, "row")}`,
    ),
    hoverinfo: "text",
  });
  const color = slices.map(({ flagged }) => faded(colours.accent, flagged ? 1 : 0.45));
  const data = [
    { ...trace("Actual", "actual"), type: "bar", marker: { color } },
    {
      ...trace("Predicted", "predicted"),
      mode: "markers",
      marker: { color: colours.contrast, size: 8 },
    },
  ];
  const labels = slices.map(({ label }) => label);
  const heights = data.flatMap(({ y }) => y);
  const yaxis = target ? heightAxis(target.name, target, heights) : { tickformat: "~%" };
  const xaxis = axis(by, labelledAxis(labels, {}, Math.floor(width / LABEL_ROOM)));
  return { data, layout: { xaxis, yaxis } };
};

const diagonal = (low, high, { muted }) => ({
  x: [low, high],
  y: [low, high],
  mode: "lines",
  line: { color: muted, width: 1, dash: "dash" },
  hoverinfo: "skip",
  showlegend: false,
});
