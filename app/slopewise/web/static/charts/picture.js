// A model drawn over the rows that it learnt from.

import { shorten, writerOf } from "../lib/format.js";
import { dots, faded, inputAxis, SERIES } from "./theme.js";

/**
 * `axes` are inputs, or have at least a `name`. Each group is `{name, points, line, band}`, and each
 * of the last three is a list of `[x, y]`, with nulls at any break.
 */
export const linesFigure =
  ({ axes, legend, groups }) =>
  (colours) => {
    const isSingle = groups.length === 1;
    const total = countPoints(groups);
    const data = groups.flatMap(({ name, points, line, band }, index) => {
      const color = isSingle ? colours.contrast : colours.series(index);
      const trace = (list) => ({
        ...coordinates(list),
        hovertext: list.map((point) => `${name}\n${describe(axes, point)}`.trim()),
        hoverinfo: "text",
        name: shorten(name),
        legendgroup: `group ${index}`,
        showlegend: false,
      });
      return [
        {
          ...trace(band),
          mode: "none",
          fill: "toself",
          // Bands overlap, and together must stay light enough to show the points.
          fillcolor: faded(color, Math.min(0.11, 0.22 / groups.length)),
          hoverinfo: "skip",
        },
        { ...trace(points), ...dots(colours.series(index), total) },
        { ...trace(line), mode: "lines", line: { color, width: 2.2 }, showlegend: !isSingle },
      ];
    });
    return {
      data,
      layout: { xaxis: inputAxis(axes[0]), yaxis: inputAxis(axes[1]), legend: titled(legend) },
    };
  };

/** `groups` are the classes or clusters in order, each `{name, points}`; a point is `[x, y]`. */
export const regionsFigure =
  ({ axes, boundary, legend, groups, positive, threshold, centres }) =>
  (colours) => {
    const { lines } = boundary;
    const total = countPoints(groups);
    const scatter = groups.map(({ name, points }, index) => ({
      name: shorten(name),
      // With no point at all, plotly.js would leave it out of the legend.
      ...coordinates(points.length > 0 ? points : [[null, null]]),
      hovertext: points.map((point) => `${name}\n${describe(axes, point)}`),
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
    const side = (input, values) =>
      inputAxis(input, { range: [values[0], values.at(-1)], showgrid: false, zeroline: false });
    return {
      data: [
        shading(boundary, groups.length, { positive, threshold }, colours),
        ...scatter,
        borders,
        centreMarks,
      ],
      layout: {
        xaxis: side(axes[0], boundary.x),
        yaxis: side(axes[1], boundary.y),
        legend: titled(legend),
        showlegend: groups.length <= SERIES,
        annotations: groups.length > SERIES ? regionNames(boundary, groups, colours) : [],
      },
    };
  };

/** With more classes than colours, each region carries its own name. */
function regionNames({ x, y, values }, groups, { ink }) {
  const cells = values.flatMap((row, j) => row.map((region, i) => ({ region, x: x[i], y: y[j] })));
  return [...Map.groupBy(cells, ({ region }) => region)].map(([region, own]) => {
    const middleRow = own.filter((cell) => cell.y === own[own.length >> 1].y);
    const { x, y } = middleRow[middleRow.length >> 1];
    return { x, y, text: shorten(groups[region].name, 14), showarrow: false, font: { color: ink } };
  });
}

function shading({ x, y, values, kind }, groups, { positive, threshold }, colours) {
  const tint = (index, opacity) => faded(colours.series(index), opacity);
  const map = { type: "heatmap", x, y, z: values, showscale: false, hoverinfo: "skip" };
  if (kind === "probability") {
    const turn = Math.min(Math.max(threshold, 0.002), 0.998);
    const colorscale = [
      [0, tint(1 - positive, 0.2)],
      [turn - 0.001, tint(1 - positive, 0.03)],
      [turn + 0.001, tint(positive, 0.03)],
      [1, tint(positive, 0.2)],
    ];
    return { ...map, colorscale, zmin: 0, zmax: 1, zsmooth: "best" };
  }
  const band = (_, index) => [index, index + 1].map((edge) => [edge / groups, tint(index, 0.12)]);
  const colorscale = Array.from({ length: groups }, band).flat();
  return { ...map, colorscale, zmin: -0.5, zmax: groups - 0.5 };
}

// Beside the entries, a title would push the last of them off a narrow screen.
const titled = (text) => ({ title: { text: shorten(text), font: { size: 12 }, side: "top" } });

const countPoints = (groups) => groups.reduce((sum, { points }) => sum + points.length, 0);

const coordinates = (points) => ({ x: points.map(([x]) => x), y: points.map(([, y]) => y) });

const describe = (axes, point) =>
  axes
    .map((axis, i) => `${axis.name}: ${point[i] === null ? "" : writerOf(axis)(point[i])}`)
    .join("\n");
