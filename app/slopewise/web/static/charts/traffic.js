import { count, isoDate } from "../lib/format.js";
import { axis, faded } from "./theme.js";

const [HOUR, DAY] = [3_600, 86_400];

/** Bars by the hour or, over more than four days, by the day. `days` is the span, or 0 for all. */
export const trafficFigure = (hours, days) => (colours) => {
  const time = ({ start }) => Date.parse(start) / 1000;
  // The axis runs up to now, so that callers who have gone quiet leave a gap.
  const now = Math.max(Date.now() / 1000, time(hours.at(-1)));
  const first = Math.min(time(hours[0]), now - (days || 1) * DAY);
  const period = now - first > 4 * DAY ? DAY : HOUR;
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
  const range = [first, now + period].map((moment) => isoDate(moment - (moment % period)));
  return {
    data: [bars],
    layout: {
      xaxis: axis("Time (UTC)", { type: "date", range, showgrid: false, tickangle: 0, nticks: 5 }),
      yaxis: axis("Rows"),
    },
  };
};
