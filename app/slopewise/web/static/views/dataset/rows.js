import { get, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { isClock, tally, writerOf } from "../../lib/format.js";
import { actionButton } from "../../ui/actions.js";
import { card } from "../../ui/panels.js";
import { deferred } from "../../ui/states.js";
import { table } from "../../ui/table.js";

const PAGE = 10;
const MOST_COLUMNS = 200;

export function rowsCard({ id, rows, columns }) {
  const [slot, position] = [h("div"), h("span.muted")];
  const shown = columns.slice(0, MOST_COLUMNS).map(tableColumn);
  let offset = 0;
  const turnTo = async (start) => {
    const { items } = await get(path`v1/datasets/${id}/rows?limit=${PAGE}&offset=${start}`);
    offset = start;
    position.textContent = `${tally(start + 1)} to ${tally(start + items.length)} of ${tally(rows)}`;
    // A disabled button would drop the keyboard's focus.
    [back.ariaDisabled, next.ariaDisabled] = [start === 0, start + PAGE >= rows];
    return fill(slot, table(shown, items));
  };
  const back = actionButton("Previous", () => offset > 0 && turnTo(offset - PAGE));
  const next = actionButton("Next", () => offset + PAGE < rows && turnTo(offset + PAGE));
  const note = columns.length > MOST_COLUMNS && `The first ${MOST_COLUMNS} columns.`;
  return card(
    { title: "Rows", note, actions: [position, back, next] },
    h("div", { style: `--columns: ${shown.length}` }, deferred(() => turnTo(0))),
  );
}

function tableColumn(column) {
  const { name, type } = column;
  const cell = ({ [name]: value }) => {
    if (value === null) return h("span.muted", { title: "Missing" }, "–");
    if (type === "number") return isClock(column) ? writerOf(column)(value) : value;
    const text = type === "datetime" ? value.replace("T00:00:00Z", "") : String(value);
    return h("span.cell", { title: text }, text);
  };
  return { title: name, numeric: type === "number", cell };
}
