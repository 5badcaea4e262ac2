// The one set of pending changes to how a file is read: options and column types alike.

import { path, post, remove } from "../../lib/api.js";
import { datasetTitle } from "../../lib/datasets.js";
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

  /** The request that makes the dataset as it should be read, or null if this one is it. */
  const request = (changes = current()) =>
    describeOptions(changes).length > 0 ? { from: dataset.id, options: changes } : null;

  // Datasets never change, so the dataset as it should be read may be a new one.
  const apply = async (changes) =>
    request(changes) ? readAgain(dataset, request(changes)) : dataset;

  /** Gives `work` the dataset as it should be read. A new one stays only if the work succeeds and `keeps` it. */
  async function using(work, { keeps }) {
    const table = await apply();
    let isKept = table === dataset;
    try {
      const result = await work(table);
      isKept ||= keeps;
      return result;
    } finally {
      // A job whose answer was lost may be using it, and the service then refuses.
      if (!isKept) await remove(path`v1/datasets/${table.id}`).catch(() => {});
    }
  }

  const addressOf = ({ id }) => path`#/datasets/${id}` + (query.size > 0 ? `?${query}` : "");

  async function openAs(make) {
    const arrive = onward();
    const next = await make();
    draft.moveTo(addressOf(next), "form");
    arrive(addressOf(next), `${datasetTitle(next)} is ready.`);
  }
  const open = (changes) => openAs(() => apply(changes));

  let onChange;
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
    onChange?.();
  };
  show();

  return {
    bar,
    current,
    request,
    using,
    /** Calls `listener` after each change. Only the latest one is kept. */
    watch: (listener) => (onChange = listener),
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
async function readAgain({ read_as }, request) {
  const changes = request.options;
  const read = (types) => post("v1/datasets", { ...request, options: { ...changes, types } });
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
