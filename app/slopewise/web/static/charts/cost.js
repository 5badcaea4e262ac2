// How a fit came about: its cost curve, its choice of penalty, and its descent over the surface.

import { changeWriterOf, number, shorten, spanOf, tally } from "../lib/format.js";
import { axis, faded, heightAxis, inputAxis } from "./theme.js";

const MOST_POINTS = 2_000;
const NAMED_TERMS = 4;
const STEP_KINDS = { start: "zero weights", warm_start: "warm start", exact: "exact step" };

// A logarithmic axis has no zero, so the start is drawn a little before the first iteration.
const START = 0.5;

/**
 * The axes on which every run can be read: logarithmic where the runs differ greatly in length or
 * cost, or fall very far, and with a `ceiling` if one climbs far above where they all began.
 */
export function readableAxes(runs) {
  const histories = runs.map(({ history }) => history).filter(({ length }) => length > 0);
  const spread = (values) => Math.max(...values) / Math.min(...values);
  const start = Math.max(...histories.map(([first]) => first.cost));
  const climbs = (history) => history.some(({ cost }) => cost > 2 * start);
  const steady = histories.filter((history) => !climbs(history));
  const ends = steady.map((history) => history.at(-1).cost);
  const isWide = steady.length === 0 || spread(ends) > 30 || start > 100 * Math.max(...ends);
  return {
    logIterations: steady.length > 0 && spread(histories.map(({ length }) => length)) > 20,
    logCost: histories.length > 0 && isWide && ends.every((cost) => cost > 0),
    ceiling: steady.length > 0 && steady.length < histories.length ? start : null,
  };
}

/** Each run is `{name, history}`, and may carry the index of its `colour`. */
export const costFigure =
  (runs, { logCost, logIterations, ceiling }) =>
  (colours) => {
    const isSingle = runs.length === 1 && !runs[0].name;
    const data = runs.flatMap(({ name = "Training", history, colour = 0 }) => {
      const points = thinned(history).map((point) => ({
        ...point,
        x: point.iteration || (logIterations ? START : 0),
      }));
      const held = points.filter((point) => point.validation_cost !== null);
      const heldColour = isSingle ? colours.contrast : colours.series(colour);
      return [
        costLine(name, points, "cost", { color: colours.series(colour) }),
        held.length > 0 && {
          ...costLine("Validation", held, "validation_cost", { color: heldColour, dash: "dot" }),
          showlegend: isSingle,
        },
      ].filter(Boolean);
    });
    const last = Math.max(0, ...runs.map(({ history }) => history.at(-1)?.iteration ?? 0));
    const layout = {
      xaxis: axis("Iteration", {
        showgrid: false,
        zeroline: false,
        ...(logIterations ? decades(last) : { type: "linear", dtick: last < 8 ? 1 : undefined }),
      }),
      yaxis: axis("Cost", {
        type: logCost ? "log" : "linear",
        minorloglabels: "complete",
        ...(ceiling !== null && { range: costRange(data, ceiling, logCost) }),
        dtick: logCost ? logTicks(data, ceiling) : undefined,
      }),
      uirevision: [logCost, logIterations, ceiling].join(),
    };
    return { data, layout };
  };

function decades(last) {
  const powers = Array.from({ length: String(last).length }, (_, power) => 10 ** power);
  return { type: "log", tickvals: [START, ...powers], ticktext: ["0", ...powers.map(tally)] };
}

/** Over a few decades plotly.js would label every digit, and 0.09 would overprint 0.1. */
function logTicks(traces, ceiling) {
  const { min, max } = spanOf(traces.flatMap(({ y }) => y).filter((cost) => cost > 0));
  const fall = (ceiling ?? max) / min;
  return fall > 5 && fall < 10_000 ? "D2" : undefined;
}

function costRange(traces, ceiling, isLog) {
  const costs = traces.flatMap(({ y }) => y).filter((cost) => !isLog || cost > 0);
  const ends = [costs.reduce((a, b) => Math.min(a, b), ceiling), ceiling];
  const [low, high] = isLog ? ends.map(Math.log10) : ends;
  return [low - (high - low) * 0.05, high + (high - low) * 0.25];
}

function costLine(name, points, measure, line) {
  const describe = ({ iteration, kind, [measure]: cost }) =>
    [name, `Iteration ${number(iteration)}`, STEP_KINDS[kind], `Cost ${number(cost, 7)}`]
      .filter(Boolean)
      .join("\n");
  return {
    name,
    x: points.map((point) => point.x),
    y: points.map((point) => point[measure]),
    hovertext: points.map(describe),
    hoverinfo: "text",
    mode: points.length <= 40 ? "lines+markers" : "lines",
    line: { width: 2.2, ...line },
  };
}

// Early iterations are kept closer together, for a logarithmic axis. The stride is odd so that a
// cost which swings on every step still shows its swing.
function thinned(history) {
  const stride = Math.ceil(history.length / MOST_POINTS) | 1;
  const kept = [];
  for (let i = 0; i < history.length - 1; i += Math.min(stride, (i >> 6) | 1))
    kept.push(history[i]);
  return kept.concat(history.slice(-1));
}

/** A `measure` is a column that `name`s a loss for readers, with `of(loss)` to convert to it. */
export const learningCurveFigure = (points, measure) => (colours, width) => {
  const line = (name, key, color) => ({
    name,
    x: points.map(({ rows }) => rows),
    y: points.map((point) => measure.of(point[key])),
    hovertext: points.map(
      (point) => `${name}\n${tally(point.rows)} rows\n${lossText(point[key], measure)}`,
    ),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color, width: 2.2 },
  });
  const data = [
    line("Training", "train", colours.accent),
    line("Validation", "validation", colours.contrast),
  ];
  // A fit on a handful of rows can be so bad that it would flatten the rest.
  const highest = Math.max(...data.flatMap(({ y }) => y));
  const ceiling = 5 * data[1].y.at(-1);
  // On a phone the labels would run together, and 8 and 10 would read as 810.
  const sizes = data[0].x;
  const room = Math.log(sizes.at(-1) / sizes[0]) * (55 / Math.max(width - 120, 100));
  const tickvals = sizes.reduceRight(
    (kept, rows) => (Math.log(kept[0] / rows) < room ? kept : [rows, ...kept]),
    sizes.slice(-1),
  );
  const layout = {
    xaxis: axis("Training rows", {
      type: "log",
      tickvals,
      ticktext: tickvals.map(tally),
      showgrid: false,
    }),
    yaxis: heightAxis(
      measure.name,
      measure,
      [Math.min(highest, ceiling)],
      highest > ceiling && ceiling > 0 ? { range: [0, ceiling] } : { rangemode: "tozero" },
    ),
  };
  return { data, layout };
};

const lossText = (loss, measure) => `${measure.name} ${changeWriterOf(measure)(measure.of(loss))}`;

export const pathLossFigure =
  ({ points }, chosen, measure) =>
  (colours) => {
    const describe = ({ strength, validation_loss, nonzero }) =>
      `Strength ${number(strength)}\n${lossText(validation_loss, measure)}\n${nonzero} weights in use`;
    const trace = {
      x: points.map((point) => point.strength),
      y: points.map((point) => measure.of(point.validation_loss)),
      hovertext: points.map(describe),
      hoverinfo: "text",
      mode: "lines+markers",
      line: { color: colours.accent },
      marker: { size: 4 },
    };
    const span = spanOf(trace.y.filter((loss) => loss !== null));
    const yaxis = inputAxis({ ...measure, ...span, name: `${measure.name} on unseen rows` });
    return { data: [trace], layout: strengthLayout(yaxis, points, chosen, colours) };
  };

/** The terms that grow largest are coloured and named; the rest are grey. `unit` is a column. */
export const pathWeightsFigure =
  ({ terms, points }, output, chosen, unit) =>
  (colours) => {
    const paths = terms.map((term, index) => ({
      term,
      weights: points.map(({ weights }) => weights[index][output]),
    }));
    const reach = ({ weights }) => Math.max(...weights.map(Math.abs));
    const line = ({ term, weights }, rank) => ({
      name: shorten(term, 22),
      x: points.map(({ strength }) => strength),
      y: weights,
      hovertext: weights.map((weight) => `${term}\n${changeWriterOf(unit)(weight)}`),
      hoverinfo: "text",
      mode: "lines",
      line:
        rank < NAMED_TERMS
          ? { color: colours.series(rank), width: 2 }
          : { color: faded(colours.muted, 0.35), width: 1 },
      showlegend: rank < NAMED_TERMS,
    });
    const data = paths.sort((a, b) => reach(b) - reach(a)).map(line);
    const span = spanOf(data.flatMap(({ y }) => Object.values(spanOf(y))));
    const yaxis = inputAxis({ ...unit, ...span, name: "Weight" });
    return { data, layout: strengthLayout(yaxis, points, chosen, colours) };
  };

function strengthLayout(yaxis, points, chosen, { muted }) {
  // Left to itself, a logarithmic axis has ticks such as a bare 2 or 5.
  const tickvals = [0, -1].map((index) => points.at(index).strength);
  const ticktext = tickvals.map((strength) => number(strength, 2));
  // Without room at the ends, plotly.js hides their labels.
  const [low, high] = tickvals.map(Math.log10).sort((a, b) => a - b);
  const room = (high - low || 1) / 8;
  const range = [low - room, high + room];
  const line = { color: muted, width: 1, dash: "dash" };
  const mark = { type: "line", x0: chosen, x1: chosen, yref: "paper", y0: 0, y1: 1, line };
  return {
    xaxis: axis("Penalty strength", { type: "log", range, tickvals, ticktext }),
    yaxis,
    shapes: chosen > 0 ? [mark] : [],
  };
}

export const surfaceFigure =
  ({ parameters, x, y, values, path }) =>
  (colours) => {
    // Contours of the square root are evenly spaced rings on a quadratic bowl.
    const lowest = Math.min(...values.flat());
    const contours = {
      type: "contour",
      x,
      y,
      z: values.map((row) => row.map((cost) => Math.sqrt(cost - lowest))),
      hovertext: values.map((row) => row.map((cost) => `Cost ${number(cost)}`)),
      hoverinfo: "text",
      ncontours: 20,
      colorscale: [
        [0, faded(colours.accent, 0.9)],
        [1, faded(colours.accent, 0.2)],
      ],
      contours: { coloring: "lines" },
      line: { width: 1.2 },
      showscale: false,
    };
    const descent = {
      x: path.map(([first]) => first),
      y: path.map(([, second]) => second),
      hovertext: path.map((point) =>
        point.map((v, i) => `${parameters[i]} ${number(v)}`).join("\n"),
      ),
      hoverinfo: "text",
      mode: "lines+markers",
      line: { color: colours.contrast, width: 1.8 },
      marker: { size: 5, opacity: 1, line: { width: 0 } },
    };
    const note = ([x, y], text) => ({ x, y, text, arrowcolor: colours.muted, arrowwidth: 1 });
    const plain = { showgrid: false, zeroline: false };
    const layout = {
      xaxis: axis(parameters[0], plain),
      yaxis: axis(parameters[1], plain),
      annotations: [note(path[0], "Start"), note(path.at(-1), "End")],
      showlegend: false,
    };
    return { data: [contours, descent], layout };
  };
