import { fill, focusNear, h } from "../lib/dom.js";
import { ago, tally } from "../lib/format.js";

export const CREATED = {
  title: "Created",
  minor: true,
  numeric: true,
  cell: (item) =>
    h("span.muted", { title: new Date(item.created_at).toLocaleString() }, ago(item.created_at)),
};

/**
 * Each column is `{title, cell, numeric, minor}`; a narrow screen drops the minor ones.
 * A long table starts with `limit` rows and grows on request.
 */
export function table(columns, rows, limit = 50) {
  const shown = columns.filter(Boolean);
  const style = ({ numeric, minor }) => ({
    class: [numeric && "numeric", minor && "minor"].filter(Boolean).join(" ") || null,
  });
  const heading = (column) => h("th", { scope: "col", ...style(column) }, breakable(column.title));
  const line = (row) =>
    h(
      "tr",
      shown.map((column) => h("td", style(column), column.cell(row))),
    );
  const [body, more] = [h("tbody"), h("div.optional")];
  const show = (length) => {
    body.append(...rows.slice(body.rows.length, length).map(line));
    const left = rows.length - length;
    const onclick = () => {
      show(length + 200);
      focusNear(body.rows[length]);
    };
    const label = left > 200 ? `Show more (${tally(left)} left)` : `Show ${left} more`;
    fill(more, left > 0 && h("button.link", { type: "button", onclick }, label));
  };
  show(limit);
  const grid = h("table", h("thead", h("tr", shown.map(heading))), body);
  return h("div.stack.tight", h("div.scroll", grid), more);
}

/** A long name breaks where its words join, as in `unit_price` or `UnitPrice`, and not in one. */
export const breakable = (name) =>
  name
    .split(/(?<=[_/=*])|(?<=[a-z])(?=[A-Z])|(?=[(@])/)
    .flatMap((part, index) => (index ? [h("wbr"), part] : part));

/** A bar from the left, for a share between 0 and 1. */
export const bar = (share, isLowering = false) =>
  h("span.bar", h(isLowering ? "span.lowering" : "span", { style: `width: ${share * 100}%` }));

/** A bar from the middle: right for a positive value, left for a negative one. */
export function signedBar(value, largest) {
  const width = largest ? Math.abs(value / largest) * 50 : 0;
  return h(
    "span.bar.signed",
    h(value < 0 ? "span.down" : "span.up", { style: `width: ${width}%` }),
  );
}

export const largestSize = (values) =>
  values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
