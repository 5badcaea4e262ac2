// The one set of pending changes to how a file is read: options and column types alike.

import { path, post, remove } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { listed } from "../../lib/format.js";
import { describeOptions } from "../../lib/reading.js";
import { onward, refresh } from "../../lib/router.js";
import { actionForm, submitButton } from "../../ui/actions.js";

// These may give the table other columns.
const LAYOUT = ["sheet", "header", "delimiter", "skip_rows", "encoding", "quoting"];

/** `query` is kept when the dataset that they make is opened, and so is the draft's form. */
export function pendingChanges(dataset, draft, query) {
  const current = () => draft.get("reading") ?? {};
  const made = new Map();

  /** The dataset as it should be read. Datasets never change, so that may be a new one. */
  async function apply(changes = current()) {
    if (describeOptions(changes).length === 0) return dataset;
    const key = JSON.stringify(changes);
    if (!made.has(key)) made.set(key, await readAgain(dataset, changes));
    return made.get(key);
  }

  const addressOf = ({ id }) => path`#/datasets/${id}` + (query.size > 0 ? `?${query}` : "");

  async function openAs(make) {
    const arrive = onward();
    const next = await make();
    draft.moveTo(addressOf(next), "form");
    arrive(addressOf(next), `${next.name} is ready.`);
  }
  const open = (changes) => openAs(() => apply(changes));

  const summary = h("span");
  const discard = () => {
    draft.set("reading", {});
    refresh();
  };
  const buttons = h(
    "div.row",
    h("button", { type: "button", onclick: discard }, "Discard"),
    submitButton("Apply changes"),
  );
  const bar = actionForm(() => open(), h("div.row", summary, buttons));
  Object.assign(bar, { ariaLabel: "Pending changes" }).classList.add("pending");
  const show = () => {
    const changes = describeOptions(current());
    bar.hidden = changes.length === 0;
    fill(
      summary,
      h("strong", listed(changes)),
      " ",
      h("small", "Applying them, or training, makes a new dataset from the same file."),
    );
  };
  const set = (changes) => {
    draft.set("reading", changes);
    show();
  };
  show();

  return {
    bar,
    current,
    apply,
    addressOf,
    openAs,
    open: () => open(),
    setOptions: (options) => set({ ...options, types: current().types }),
    /** An undefined type takes the change back, and null asks for detection. */
    setType(name, type) {
      const types = Object.entries({ ...current().types, [name]: type });
      set({
        ...current(),
        types: Object.fromEntries(types.filter(([, each]) => each !== undefined)),
      });
    },
    /** Opens the dataset with a finding's remedy on top of whatever is pending. */
    openWith({ missing, types, ...options }) {
      const pending = current();
      const markers = [...(pending.missing ?? dataset.read_as.missing), ...(missing ?? [])];
      return open({
        ...pending,
        ...options,
        ...(missing !== undefined && { missing: missing ? [...new Set(markers)] : [] }),
        types: { ...pending.types, ...types },
      });
    },
  };
}

/** Types that were set go on applying to whichever of their columns the new reading still has. */
async function readAgain({ id, read_as }, changes) {
  const read = (types) => post("v1/datasets", { from: id, options: { ...changes, types } });
  const types = Object.entries({ ...read_as.types, ...changes.types });
  if (types.length === 0 || !LAYOUT.some((key) => key in changes)) return read(changes.types);
  const only = (names) =>
    Object.fromEntries(types.map(([name, type]) => [name, names.has(name) ? type : null]));
  const plain = await read(only(new Set()));
  const kept = only(new Set(plain.columns.map(({ name }) => name)));
  if (!Object.values(kept).some(Boolean)) return plain;
  await remove(path`v1/datasets/${plain.id}`);
  return read(kept);
}
