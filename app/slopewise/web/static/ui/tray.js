// Work that outlasts a view, such as an upload, reports in a corner that every view shares.

import { fill, h } from "../lib/dom.js";
import { percent } from "../lib/format.js";

const tray = document.querySelector(".tray");

export function announce(content) {
  const dismiss = () =>
    fill(
      tray,
      [...tray.children].filter((other) => other !== note),
    );
  const close = h("button.link", { "aria-label": "Dismiss", onclick: dismiss }, "×");
  const note = h("div.row", { onclick: ({ target }) => target.href && dismiss() }, content, close);
  tray.append(note);
}

/** Shows how `send({signal, onProgress})` is getting on with a file, and offers to stop it. */
export async function withProgress(file, send) {
  const [stop, ended] = [new AbortController(), new AbortController()];
  const state = h("small", { "aria-live": "off" }, "Sending");
  const bar = h("progress", { "aria-label": `Sending ${file.name}`, value: 0 });
  const onProgress = (share) => {
    bar.value = share;
    state.textContent = share < 1 ? `Sending, ${percent(share)}` : "Reading…";
  };
  const cancel = h("button.link", { onclick: () => stop.abort() }, "Stop");
  const note = h("div.row", h("span", h("strong", file.name), " ", state), cancel, bar);
  tray.append(note);
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: ended.signal });
  try {
    return await send({ signal: stop.signal, onProgress });
  } finally {
    ended.abort();
    note.remove();
  }
}
