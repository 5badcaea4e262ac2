// A model drawn over the rows that it learnt from.

import { number, shorten } from "../lib/format.js";
import { axis, dots, faded, SERIES } from "./theme.js";

/** `points` and `line` are `{x, y}`; `line` may also have `lower` and `upper`. */
export const lineFigure =
  ({ names, points, line }) =>
  (colours) => {
    const hovertext = (of) => of.x.map((x, i) => describe(names, [x, of.y[i]]));
    const band = typeof line.lower?.[0] === "number" && {
      x: [...line.x, ...line.x.toReversed()],
      y: [...line.upper, ...line.lower.toReversed()],
      fill: "toself",
      fillcolor: faded(colours.contrast, 0.12),
      mode: "none",
      hoverinfo: "skip",
    };
    const fitted = {
      x: line.x,
      y: line.y,
      hovertext: hovertext(line),
      hoverinfo: "text",
      mode: "lines",
      line: { color: colours.contrast, width: 2.6 },
    };
    const rows = {
      ...points,
      hovertext: hovertext(points),
      ...dots(colours.accent, points.x.length),
    };
    return {
      data: [band, rows, fitted].filter(Boolean),
      layout: { xaxis: axis(names[0]), yaxis: axis(names[1]), showlegend: false },
    };
  };

/** `groups` are the classes or clusters in order, each `{name, points}`; a point is `[x, y]`. */
export const regionsFigure =
  ({ boundary, groups, positive, centres }) =>
  (colours) => {
    const { columns, lines } = boundary;
    const total = groups.reduce((sum, { points }) => sum + points.length, 0);
    const scatter = groups.map(({ name, points }, index) => ({
      name: shorten(name),
      ...coordinates(points),
      hovertext: points.map((point) => `${name}\n${describe(columns, point)}`),
      ...dots(colours.series(index), total),
      cliponaxis: false,
    }));
    const guide = { showlegend: false, hoverinfo: "skip" };
    const borders = {
      ...coordinates(lines.flatMap((line) => [...line, [null, null]])),
      mode: "lines",
      line: { color: colours.ink, width: 1.6 },
      ...guide,
    };
    const centreMarks = {
      ...coordinates(centres),
      mode: "markers",
      marker: {
        symbol: "x",
        size: 13,
        color: colours.ink,
        line: { color: colours.surface, width: 1.5 },
      },
      ...guide,
    };
    const side = (name, values) =>
      axis(name, { range: [values[0], values.at(-1)], showgrid: false, zeroline: false });
    return {
      data: [shading(boundary, groups.length, positive, colours), ...scatter, borders, centreMarks],
      layout: {
        xaxis: side(columns[0], boundary.x),
        yaxis: side(columns[1], boundary.y),
        showlegend: groups.length <= SERIES,
      },
    };
  };

function shading({ x, y, values, kind }, groups, positive, colours) {
  const tint = (index, opacity) => faded(colours.series(index), opacity);
  const map = { type: "heatmap", x, y, z: values, showscale: false, hoverinfo: "skip" };
  if (kind === "probability") {
    const colorscale = [
      [0, tint(1 - positive, 0.2)],
      [0.499, tint(1 - positive, 0.03)],
      [0.501, tint(positive, 0.03)],
      [1, tint(positive, 0.2)],
    ];
    return { ...map, colorscale, zmin: 0, zmax: 1, zsmooth: "best" };
  }
  const band = (_, index) => [index, index + 1].map((edge) => [edge / groups, tint(index, 0.12)]);
  const colorscale = Array.from({ length: groups }, band).flat();
  return { ...map, colorscale, zmin: -0.5, zmax: groups - 0.5 };
}

const coordinates = (points) => ({ x: points.map(([x]) => x), y: points.map(([, y]) => y) });

const describe = (names, point) =>
  names.map((name, i) => `${name}: ${number(point[i])}`).join("\n");
