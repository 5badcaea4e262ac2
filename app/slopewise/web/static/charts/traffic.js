import { count, isoDate } from "../lib/format.js";
import { axis, faded } from "./theme.js";

const [HOUR, DAY] = [3_600, 86_400];

/** Bars by the hour or, over more than four days, by the day. */
export const trafficFigure = (hours) => (colours) => {
  const time = ({ start }) => Date.parse(start) / 1000;
  const period = time(hours.at(-1)) - time(hours[0]) > 4 * DAY ? DAY : HOUR;
  const periods = [...Map.groupBy(hours, (hour) => time(hour) - (time(hour) % period))];
  const sums = (key) => periods.map(([, own]) => own.reduce((sum, hour) => sum + hour[key], 0));
  const [rows, warnings] = [sums("rows"), sums("warnings")];
  const starts = periods.map(([start]) => start);
  const bars = {
    type: "bar",
    x: starts.map(isoDate),
    y: rows,
    offset: 0,
    width: period * 900,
    hovertext: starts.map(
      (start, i) => `${isoDate(start)}\n${count(rows[i], "row")}\n${count(warnings[i], "warning")}`,
    ),
    hoverinfo: "text",
    marker: { color: faded(colours.accent, 0.75), line: { width: 0 } },
  };
  const end = starts.at(-1) + period;
  const range = [Math.min(starts[0], end - DAY), end].map(isoDate);
  return {
    data: [bars],
    layout: {
      xaxis: axis("Time (UTC)", { type: "date", range, showgrid: false, tickangle: 0, nticks: 5 }),
      yaxis: axis("Rows"),
    },
  };
};
